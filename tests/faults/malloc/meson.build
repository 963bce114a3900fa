# ../test_malloc_failure.py runs it.
executable(
  'walk_allocations',
  files('describe.c', 'heap.c', 'steps.c', 'unpooled_arena.c', 'walk.c', 'world.c'),
  c_args: '-fno-builtin-malloc',
  include_directories: includes,
  link_with: internals,
  dependencies: dependencies,
)
