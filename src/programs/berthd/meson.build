daemon_sources = files(
  'janitor.c',
  'main.c',
  'peer.c',
  'sentinel.c',
  'server.c',
  'subordinate.c',
  'worker.c',
)
