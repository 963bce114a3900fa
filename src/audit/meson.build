library_sources += files(
  'devices.c',
  'examine.c',
  'isolation.c',
  'pages.c',
  'report.c',
  'threads.c',
  'usage.c',
)
