common_sources = files(
  'json_memory.c',
  'log.c',
  'options.c',
)
