# spared.c stands in for these.
walk_link_args = []
foreach function : ['glob64', 'json_loadb', 'opendir']
  walk_link_args += '-Wl,--wrap=' + function
endforeach

# ../test_malloc_failure.py runs it.
executable(
  'walk_allocations',
  files('describe.c', 'heap.c', 'spared.c', 'steps.c', 'unpooled_arena.c', 'walk.c', 'world.c'),
  c_args: '-fno-builtin-malloc',
  link_args: walk_link_args,
  include_directories: includes,
  link_with: internals,
  dependencies: dependencies,
)
