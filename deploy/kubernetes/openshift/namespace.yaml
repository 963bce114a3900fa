apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels: {security.openshift.io/scc.podSecurityLabelSync: "false"}
  # A cluster's default node selector would keep the agent off some hosts.
  annotations: {openshift.io/node-selector: ""}
