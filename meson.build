project(
  'berth',
  'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release'],
)

fs = import('fs')
compiler = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DBERTH_VERSION="@0@"'.format(meson.project_version()),
  compiler.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wwrite-strings',
    '-Wno-format-truncation',
    '-fno-semantic-interposition',
  ),
  language: 'c',
)

hwloc = dependency('hwloc', version: '>= 2.4')
systemd = dependency('libsystemd')
dependencies = [
  dependency('expat', version: '>= 2.2'),
  hwloc,
  dependency('jansson', version: '>= 2.11'),
  dependency('sqlite3', version: '>= 3.31'),
  dependency('yaml-0.1'),
  # Loaded on demand.
  systemd.partial_dependency(compile_args: true),
  compiler.find_library('dl', required: false),
  compiler.find_library('m', required: false),
]
includes = include_directories('include', 'src')

subdir('src')

# The programs and the unit tests link this; other programs get only what libberth.map exports.
internals = static_library('berth-internals', link_whole: library_parts, dependencies: dependencies, pic: true)

export_map = meson.current_source_dir() / 'src' / 'libberth.map'
libberth = shared_library(
  'berth',
  link_whole: library_parts,
  link_args: '-Wl,--version-script=' + export_map,
  link_depends: export_map,
  dependencies: dependencies,
  version: meson.project_version(),
  install: true,
)
install_headers('include/berth/berth.h', subdir: 'berth')
import('pkgconfig').generate(libberth, description: 'Topology-aware resource allocator')

# What the programs share, and the library must not hold: it prints and exits.
common = static_library('berth-common', common_sources, include_directories: includes, dependencies: dependencies)

berth = executable(
  'berth',
  program_sources,
  include_directories: includes,
  link_with: [common, internals],
  dependencies: dependencies,
  install: true,
)

berthd = executable(
  'berthd',
  daemon_sources,
  include_directories: includes,
  link_with: [common, internals],
  dependencies: [dependencies, systemd],
  # Or else each worker would look the same symbols up again.
  link_args: '-Wl,-z,now',
  install: true,
  install_dir: get_option('sbindir'),
)

# By default, wherever its libraries are.
kube = get_option('kube')
has_kube = find_program('protoc-c', required: kube).found()
kube_libraries = {
  'libcurl': '>= 7.80',
  'libmicrohttpd': '>= 0.9.71',
  'libnghttp2': '>= 1.40',
  'jansson': '>= 2.13',
  'gnutls': [],
  'libprotobuf-c': [],
}
foreach name, version : kube_libraries
  has_kube = has_kube and dependency(name, version: version, required: kube).found()
endforeach
if has_kube
  subdir('src/programs/kube')
  berth_kube = executable(
    'berth-kube',
    kube_sources,
    include_directories: includes,
    link_with: [kube_transports, common, internals],
    dependencies: kube_dependencies,
    install: true,
  )
  berth_gate = executable(
    'berth-gate',
    gate_sources,
    include_directories: includes,
    link_with: archives['util'],
    dependencies: [dependency('jansson'), dependency('libprotobuf-c'), nri_messages],
    install: true,
  )
  # For the image, from which the agent copies it to hosts that have none of these libraries.
  executable(
    'berth-gate-static',
    objects: berth_gate.extract_all_objects(recursive: false),
    link_with: nri_library,
    # By its path, since Meson would add the shared libraries that the rest of berth needs.
    link_args: ['-static', archives['util'].full_path(), '-ljansson', '-lprotobuf-c', '-lyaml'],
    link_depends: archives['util'],
    build_by_default: false,
  )
endif

has_slurm = compiler.has_header('slurm/spank.h', required: get_option('slurm'))
if has_slurm
  subdir('src/programs/slurm')
endif

units = get_option('unitdir')
configure_file(input: 'deploy/systemd/berthd.socket', output: 'berthd.socket', copy: true, install_dir: units)
configure_file(
  input: 'deploy/systemd/berthd.service.in',
  output: 'berthd.service',
  configuration: {'sbindir': get_option('prefix') / get_option('sbindir')},
  install_dir: units,
)
configure_file(
  input: 'deploy/systemd/berth-queue.service.in',
  output: 'berth-queue.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/user',
)

# A build for a container has only the sources of the programs.
if fs.is_dir('schemas')
  install_subdir('schemas', install_dir: get_option('datadir') / 'berth')
endif
# The manual is made by running the programs.
has_manual = get_option('manual').require(fs.is_dir('manual') and meson.can_run_host_binaries()).allowed()
if has_manual
  subdir('manual')
endif

summary({'berth-kube': has_kube, 'plugins for Slurm': has_slurm, 'manual and completions': has_manual}, bool_yn: true)

if get_option('tests')
  subdir('bench')
  subdir('examples')
  subdir('tests/faults/malloc')
  subdir('tests/guest')
  subdir('tests/unit')
endif

if get_option('fuzz')
  subdir('tests/fuzz')
endif
