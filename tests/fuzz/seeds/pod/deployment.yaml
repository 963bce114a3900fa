kind: ConfigMap
apiVersion: v1
---
apiVersion: apps/v1
kind: Deployment
spec:
  template:
    metadata:
      annotations: {berth/scope: container, berth/smt.a: "off", berth/near: ens1f0, berth/isolate: "false"}
    spec:
      overhead: {cpu: 250m}
      initContainers:
        - {name: i, restartPolicy: Always, resources: {limits: {cpu: 500m, memory: 1G}}}
      containers:
        - {name: a, resources: {limits: {cpu: 2, memory: 1Gi, hugepages-2Mi: 8Mi}, requests: {cpu: "2"}}}
        - {name: b, resources: {limits: {cpu: 1, memory: 12e6, nvidia.com/gpu: 1}}}
