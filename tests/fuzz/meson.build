# From archives, the linker takes the programs' parts without their main().
fuzzed = [static_library('berthd-parts', daemon_sources, include_directories: includes, dependencies: dependencies)]
if not has_kube
  error('the fuzz targets need berth-kube')
endif
fuzzed += [
  static_library('berth-kube-parts', kube_sources, include_directories: includes, dependencies: kube_dependencies),
  kube_transports,
  common,
  internals,
]

# sandbox.c stands in for these.
fuzz_link_args = ['-fsanitize=fuzzer']
foreach function : ['access', 'connect', 'dir_open', 'fopen64', 'glob64', 'kill', 'open64', 'stat64']
  fuzz_link_args += '-Wl,--wrap=' + function
endforeach

executable(
  'berth-fuzz',
  'batch.c',
  'documents.c',
  'fixtures.c',
  'host.c',
  'kube_devices.c',
  'kube_extender.c',
  'kube_files.c',
  'kube_nri.c',
  'kube_watch.c',
  'main.c',
  'mutator.c',
  'properties.c',
  'sandbox.c',
  'values.c',
  '../../src/programs/slurm/options.c',
  include_directories: includes,
  link_with: fuzzed,
  link_args: fuzz_link_args,
  dependencies: kube_dependencies,
)
