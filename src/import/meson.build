library_sources += files(
  'describe.c',
  'gres.c',
  'import.c',
  'sinfo.c',
  'site.c',
  'slurm_conf.c',
  'slurm_lines.c',
  'torque.c',
)
