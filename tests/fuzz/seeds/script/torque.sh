#PBS -l nodes=n1:ppn=2:gpus=1:ib+2:ppn=1,pmem=1gb -q batch
#PBS -V -v A=b,C -o "out file" -m abe -t 1-4%2
#PBS -W depend=afterok:12 -a 2330
hostname
