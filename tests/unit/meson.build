cmocka = dependency('cmocka')

# Each becomes a program in this one build folder, so no two may have the same file name.
unit_tests = [
  'host/test_device_files',
  'programs/test_common',
  'report/test_top',
  'solver/test_backfill',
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

# These are outside programs: they get the public header and the shared library, and nothing else.
foreach path : ['api/test_library', 'api/test_typed', 'api/test_typed_ledger']
  test(
    path,
    executable(
      path.split('/')[-1],
      path + '.c',
      include_directories: include_directories('../../include'),
      link_with: libberth,
      dependencies: cmocka,
    ),
  )
endforeach
