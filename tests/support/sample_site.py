"""A small batch site, as the files of Slurm and Torque describe it."""

SLURM_CONF = """ClusterName=lab   # other settings are passed over
PartitionName=DEFAULT MaxTime=60
PartitionName=all Nodes=ALL Default=YES
PartitionName=fast Nodes=quick,smp
NodeName=DEFAULT Sockets=2 RealMemory=24576
NodeName=small[01-02] CoresPerSocket=4
nodename=gpu1 CPUs=32 CoresPerSocket=8 ThreadsPerCore=2 \\
    Features="ib,avx2" Gres=gpu:a100:2,bandwidth:10G MemSpecLimit=2048
NodeName=next[1-9] State=FUTURE
NodeSet=quick Feature=ib
Include more.conf
"""
SINFO = """NODELIST PARTITION S:C:T MEMORY WEIGHT AVAIL_FEATURES GRES
small01 all* 2:4:1 24576 1 (null) (null)
small02 all* 2:4:1 24576 1 (null) (null)
gpu1 all* 2:8:2 24576 1 ib,avx2 gpu:a100:2(S:0,1)
gpu1 fast 2:8:2 24576 1 ib,avx2 gpu:a100:2(S:0,1)
smp all* 8:8:1 1048576 1 (null) (null)
smp fast 8:8:1 1048576 1 (null) (null)
"""
NODES = "# Torque\nsmall[01-02] np=8 ib\nsmp:ts np=32 num_node_boards=2 gpus=1\n"
LAYOUT = "# boards\nnodes=0-1 memsize=64gb\n\nnodes=2-3 memsize=67108864\n"
