# Every key of a config in version 0.1, for ledger-v1.yaml. Every later berth must load it: leave this file as it is.
reserved: {cpus: "19", memory: 1Gi}
policy: {cpu: best-effort, memory: restricted, hugepages: best-effort, vf: best-effort}
groups: {front: "0-1", back: [2]}
device-kinds:
  fpga: {vendor: "10ee", product: "5000", class: "12"}
  fast:
    - {names: ["ib*"]}
    - {vendor: "15b3"}
locality: {eth0: 1}
kubernetes:
  resources:
    example.com/fronthaul: "vf:eth0"
packing: balance
isolate-memory: true
enforce: cgroup
isolate: true
time: 2h
partitions: [commodity]
properties: [bigmem]
slots: threads
submit: {to: local, cluster: /etc/berth/cluster.yaml, partitions: [commodity]}
ledger: /var/lib/berth
berthd:
  socket: /nonexistent/berthd.sock
  admins: root
  caps: {cpus: 16, memory: 64Gi, hugepages: 8Gi, devices: {gpu: 1}, waiters: 10}
  user-caps:
    batch: {cpus: 96, memory: 512Gi}
