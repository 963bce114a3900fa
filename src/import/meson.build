library_sources += files(
  'describe.c',
  'import.c',
  'sinfo.c',
  'site.c',
  'slurm_conf.c',
  'torque.c',
)
