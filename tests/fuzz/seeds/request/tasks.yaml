policy: restricted
hosts: any
tasks:
  - {cores: 1-2, range: least, mem: 2G, ranks: 1}
  - {slots: 1, tasks: 3, host-has: {cpus: 4-, properties: [ib]}}
partition: batch
