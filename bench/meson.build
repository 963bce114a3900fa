executable(
  'decide',
  ['decide.c', 'kubelet_merge.c'],
  include_directories: includes,
  link_with: internals,
  dependencies: dependencies,
)

executable(
  'launch_floor',
  'launch_floor.c',
  include_directories: includes,
  link_with: internals,
  dependencies: dependencies,
)
