hosts:
  - {name: "n[01-02]", machine: small.yaml, partitions: [batch], weight: 5}
  - {name: smp, machine: {numa: [{cores: 2, memory: 1G}, {cores: 2, memory: 1G}]}, groups: {a: 0-1}, properties: [big]}
%% small.yaml
numa: [{cores: 2, memory: 1Gi}]
