# The machine of ledger-v1.sql.
name: fixture
numa:
  - {id: 0, socket: 0, cores: 4, threads: 2, memory: 8Gi, hugepages: {1Gi: 4}}
  - {id: 1, socket: 0, cores: 4, threads: 2, memory: 8Gi}
  - {id: 2, socket: 1, cores: 2, threads: 2, memory: 8Gi}
devices:
  - {name: eth0, kind: nic, numa: 0, vfs: 2}
  - {name: gpu0, kind: gpu, numa: 1}
  - {name: gpu1, kind: gpu, numa: 1}
