apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-scheduler, namespace: berth-system}
spec:
  template:
    spec:
      securityContext:
        # The restricted-v2 SCC picks the user from the namespace's range.
        runAsUser: null
