cpu-list: 0-1
mem: 1G
mem-kind: cxl
devices: gpu=1,vf:ens1f0=1
wait: 5m
prefer-for: 10
