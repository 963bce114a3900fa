library_sources += files(
  'cgroups.c',
  'doctor.c',
  'host.c',
  'interrupts.c',
  'kubelet.c',
  'locality.c',
  'memory.c',
  'slurm.c',
)
