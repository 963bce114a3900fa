library_sources += files(
  'answer.c',
  'answer_read.c',
  'answer_write.c',
  'drains.c',
  'fleet.c',
  'vacancy.c',
  'verify.c',
)
