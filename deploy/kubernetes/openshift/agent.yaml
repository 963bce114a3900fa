apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-agent, namespace: berth-system}
spec:
  template:
    metadata:
      annotations: {openshift.io/required-scc: berth-agent}
    spec:
      nodeSelector: {node-role.kubernetes.io/berth: ""}
      securityContext:
        # container_t may not connect to CRI-O's socket, or read the kubelet's files.
        seLinuxOptions: {type: spc_t}
