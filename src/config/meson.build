library_sources += files(
  'config.c',
  'kinds.c',
  'policy.c',
  'service.c',
  'submit.c',
)
