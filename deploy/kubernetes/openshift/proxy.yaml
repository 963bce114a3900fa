# The chart applies this patch. With Kustomize, list it beside ../proxy.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-proxy, namespace: berth-system}
spec:
  template:
    metadata:
      annotations: {openshift.io/required-scc: berth-agent}
    spec:
      nodeSelector: {node-role.kubernetes.io/berth: ""}
      securityContext:
        # container_t may not use the kubelet's sockets.
        seLinuxOptions: {type: spc_t}
