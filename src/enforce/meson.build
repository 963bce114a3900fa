library_sources += files(
  'affinity.c',
  'cgroup.c',
  'cgroup_files.c',
  'cgroup_subtree.c',
  'device_files.c',
  'device_filter.c',
  'enforcement.c',
  'environment.c',
  'interrupts.c',
  'isolation.c',
  'systemd.c',
)
