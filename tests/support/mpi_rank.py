"""A rank of a real MPI program: mpi_rank.py FLAVOUR [RANK_THAT_FAILS]. It prints what it is and where it runs."""

import ctypes
import os
import sys

if sys.argv[1] == "openmpi":
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
else:
    mpi = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    world = 0x44000000

rank, size = ctypes.c_int(), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
mpi.MPI_Comm_size(world, ctypes.byref(size))
mpi.MPI_Barrier(world)
if sys.argv[2:] == [str(rank.value)]:
    os.write(2, b"last words\n")
    os._exit(7)
mpi.MPI_Barrier(world)
cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
os.write(1, f"{rank.value} {size.value} {os.environ['BERTH_RANK']} {cpus}\n".encode())
mpi.MPI_Finalize()
