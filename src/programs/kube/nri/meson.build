messages = custom_target(
  'nri-messages',
  input: 'messages.proto',
  output: ['messages.pb-c.c', 'messages.pb-c.h'],
  command: [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

# Generated code is kept from our warnings, and its header from lint, as a system's would be.
nri_library = static_library(
  'berth-nri-messages',
  messages,
  c_args: '-w',
  dependencies: dependency('libprotobuf-c').partial_dependency(compile_args: true),
)
nri_messages = declare_dependency(
  sources: messages[1],
  include_directories: include_directories('.', is_system: true),
  link_with: nri_library,
)
kube_dependencies += nri_messages

nri_sources = files('../protobuf.c', 'decode.c', 'encode.c', 'mux.c', 'nri.c', 'service.c', 'sync_buffer.c', 'ttrpc.c')
