library_sources += files(
  'audit.c',
  'devices.c',
  'isolation.c',
  'pages.c',
  'threads.c',
  'usage.c',
)
