jobs:
  - {weight: 3, length: 30m, request: {cores: 2, mem: 1G, devices: gpu=1}}
  - {request: {cpus: 1-4, policy: single-numa-node, time: 10m}}
