library_sources += files(
  'counts.c',
  'mix.c',
  'page.c',
  'peers.c',
  'results.c',
  'run.c',
  'simulation.c',
  'trace.c',
  'workload.c',
)
