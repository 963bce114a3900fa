#PBS -L tasks=2:lprocs=2:usecores:memory=1gb:place=numanode
#PBS -L tasks=1:gpus=1
hostname
