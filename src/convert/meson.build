library_sources += files(
  'convert.c',
  'sbatch_hosts.c',
  'sbatch_resources.c',
  'sbatch_running.c',
  'sbatch_script.c',
)
