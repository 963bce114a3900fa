cpus: 4
hugepages: {1Gi: 8Gi}
devices: {vf: 1}
policy: {cpu: single-numa-node, memory: single-numa-node, vf: best-effort}
