daemon_sources = files(
  'main.c',
  'peer.c',
  'reaper.c',
  'scope_holder.c',
  'server.c',
  'subordinate.c',
  'worker.c',
)
