cmocka = dependency('cmocka')

# Each becomes a program in this one build folder, so no two may have the same file name.
unit_tests = [
  'host/test_device_files',
  'programs/test_common',
  'solver/test_transport',
  'solver/test_verify',
  'util/test_base',
]

foreach path : unit_tests
  test(
    path,
    executable(
      path.split('/')[-1],
      path + '.c',
      include_directories: includes,
      link_with: [common, internals],
      dependencies: [cmocka, dependencies],
    ),
  )
endforeach

# This one is an outside program: it gets the public header and the shared library, and nothing else.
test(
  'api/test_library',
  executable(
    'test_library',
    'api/test_library.c',
    include_directories: include_directories('../../include'),
    link_with: libberth,
    dependencies: cmocka,
  ),
)
