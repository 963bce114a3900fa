library_sources += files(
  'local.c',
  'part_hosts.c',
  'part_share.c',
  'pbs_job.c',
  'sbatch.c',
  'sbatch_start.c',
  'script.c',
  'submission.c',
)
