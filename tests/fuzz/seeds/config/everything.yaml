reserved: {cpus: "0", memory: 1Gi}
policy: {memory: restricted}
groups: {front: "0-1"}
device-kinds: {fpga: {vendor: "10ee", product: "5000", class: "12"}, fast: [{names: ["gpu1*"]}]}
locality: {ens1f0: 1}
packing: balance
isolate-memory: true
slots: threads
time: 2h
enforce: affinity
ledger: /srv/berth
submit: {to: local}
berthd:
  admins: operators
  caps: {cpus: 16, memory: 64Gi, hugepages: 8Gi, devices: {gpu: 1}, waiters: 2}
  user-caps: {batch: {cpus: 96}}
