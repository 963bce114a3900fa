#!/bin/sh
#SBATCH -N 2 --ntasks-per-node=2 -c1 --mem=4G # each
#SBATCH --gres=gpu:1 -t 1-2:30 -C ib -w n[1-2] -o %x-%j.out
#BERTH --policy memory=restricted --wait
srun hostname
