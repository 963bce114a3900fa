#!/bin/bash -l
#PBS -l select=2:ncpus=2:mem=1gb:mpiprocs=2+1:ngpus=1:ib=true -l place=scatter:excl
#PBS -J 1-9:2 -S /bin/sh
hostname
