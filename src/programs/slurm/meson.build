# Slurm loads only plugins that were built with the headers of its own release.
if compiler.has_header('slurm/spank.h', required: get_option('slurm'))
  plugin_map = meson.current_source_dir() / 'plugins.map'
  foreach name, sources : {
    'spank_berth': ['allocation.c', 'options.c', 'share.c', 'controller.c', 'spank.c'],
    'job_submit_berth': ['job_submit.c', 'options.c'],
  }
    shared_module(
      name,
      sources,
      name_prefix: '',
      include_directories: includes,
      link_with: internals,
      link_args: '-Wl,--version-script=' + plugin_map,
      link_depends: plugin_map,
      dependencies: dependencies,
      install: true,
      install_dir: get_option('libdir') / 'berth',
    )
  endforeach
endif
