#!/bin/sh
#SBATCH -N 1-2 -n 6 --ntasks-per-socket=2 --mem=0 -C "[a|b]&(c|d)" -x n1
#SBATCH hetjob
#SBATCH --gpus=big:2 --cpus-per-gpu=2 --exclusive --own x
true
