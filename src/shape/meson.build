library_sources += files(
  'gres.c',
  'needs.c',
  'shape.c',
)
