# Every agent's site config. Its keys are in docs/reference/files.md. For example:
#
#   reserved: {cpus: "0-1", memory: 1Gi}
#   policy: {cpu: single-numa-node, memory: single-numa-node}
packing: fill
