# UNTESTED on OpenShift.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: berth-agent
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostDirVolumePlugin: true
allowHostNetwork: true
allowHostPorts: false
allowHostIPC: false
allowHostPID: true
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
volumes: [configMap, hostPath, projected]
users: ["system:serviceaccount:berth-system:berth-agent"]
