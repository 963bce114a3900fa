arch: x86_64
numa:
  - {id: 0, cores: 2, threads: 2, memory: 4Gi, hugepages: {2Mi: 8}}
  - {id: 3, cores: 4, memory: 4Gi}
  - {id: 4, kind: hbm, near: 3, memory: 1Gi}
distances: [[10, 21, 30], [21, 10, 12], [30, 12, 10]]
sockets: ["0-3", "4-7"]
l3: ["0-3", "4-5", "6-7"]
core-kinds: {efficiency: "6-7"}
devices:
  - {name: a, kind: gpu, numa: [0, 3], vendor: nvidia, pci: "0000:01:00.0", uuid: GPU-1, switch: 1}
  - {name: b, kind: gpu, numa: 3, aliases: [card1]}
  - {name: e, kind: nic, vfs: 2}
links: [[a, b]]
groups: {front: "0"}
resources: {example.com/vf: "vf:e"}
