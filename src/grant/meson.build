library_sources += files(
  'answer.c',
  'answer_fields.c',
  'answer_read.c',
  'answer_write.c',
  'drains.c',
  'grant.c',
  'mask.c',
  'placement.c',
  'state.c',
  'vacancy.c',
  'verify.c',
)
