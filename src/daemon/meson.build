daemon_sources = files(
  'calls.c',
  'janitor.c',
  'main.c',
  'peer.c',
  'sentinel.c',
  'server.c',
  'subordinate.c',
  'worker.c',
)
