# As outside programs: they get the public header and the shared library, and nothing else.
foreach name : ['headroom', 'plan', 'threads']
  executable(
    name,
    name + '.c',
    include_directories: include_directories('../include'),
    link_with: libberth,
    dependencies: dependency('threads'),
  )
endforeach
