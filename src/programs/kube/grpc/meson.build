kubelet_sources = custom_target(
  'kubelet-messages',
  input: 'kubelet.proto',
  output: ['kubelet.pb-c.c', 'kubelet.pb-c.h'],
  command: [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

kube_dependencies += declare_dependency(
  sources: kubelet_sources[1],
  include_directories: include_directories('.', is_system: true),
  link_with: static_library(
    'berth-kubelet-messages',
    kubelet_sources,
    c_args: '-w',
    dependencies: dependency('libprotobuf-c').partial_dependency(compile_args: true),
  ),
)

grpc_sources = files('client.c', 'server.c', 'transport.c')
