cmocka = dependency('cmocka')

foreach name : ['base', 'device_files', 'json_read', 'transport', 'verify']
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      include_directories: includes,
      link_with: internals,
      dependencies: [cmocka, dependencies],
    ),
  )
endforeach

# This one is an outside program: it gets the public header and the shared library, and nothing else.
test(
  'library',
  executable(
    'test_library',
    'test_library.c',
    include_directories: include_directories('../../include'),
    link_with: libberth,
    dependencies: cmocka,
  ),
)

# tests/test_allocations.py runs it.
executable(
  'walk_allocations',
  files(
    'allocations/describe.c',
    'allocations/heap.c',
    'allocations/steps.c',
    'allocations/unpooled_arena.c',
    'allocations/walk.c',
    'allocations/world.c',
  ),
  c_args: '-fno-builtin-malloc',
  include_directories: includes,
  link_with: internals,
  dependencies: dependencies,
)
