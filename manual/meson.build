python = [find_program('python3'), '-B']
docdir = get_option('datadir') / 'doc' / 'berth'

pages = {
  'berth.1': {'program': berth, 'sources': ['docs/reference/cli.md']},
  'libberth.3': {'sources': ['include/berth/berth.h']},
  'berth-config.5': {'sources': ['docs/reference/files.md']},
  'berth-machine.5': {'sources': ['docs/reference/files.md']},
  'berth-request.5': {'sources': ['docs/reference/requests.md', 'docs/concepts.md']},
  'berthd.8': {'program': berthd, 'sources': ['docs/reference/daemon.md']},
}
programs = [berth, berthd]
if has_kube
  pages += {'berth-kube.8': {'program': berth_kube, 'sources': ['docs/reference/kubernetes.md']}}
  programs += berth_kube
  install_symlink('berth-gate.8', pointing_to: 'berth-kube.8', install_dir: get_option('mandir') / 'man8')
endif
if has_slurm
  pages += {'berth-slurm.8': {'sources': ['docs/guide/batch.md']}}
endif

foreach name, page : pages
  sources = files('roff.py', 'usage.py')
  foreach path : page['sources']
    sources += files('..' / path)
  endforeach
  custom_target(
    output: name,
    command: [python, files('man.py'), name, meson.project_version(), get_option('prefix') / docdir, page.get('program', [])],
    depend_files: sources,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + name.split('.')[-1],
  )
endforeach

zshdir = get_option('zshdir') != '' ? get_option('zshdir') : get_option('datadir') / 'zsh' / 'site-functions'
foreach program : programs
  foreach shell, target : {
    'bash': get_option('datadir') / 'bash-completion' / 'completions' / program.name(),
    'zsh': zshdir / '_' + program.name(),
  }
    custom_target(
      '@0@ for @1@'.format(program.name(), shell),
      output: fs.name(target),
      command: [python, files('completion.py'), shell, program],
      depend_files: files('template.' + shell, 'usage.py'),
      capture: true,
      install: true,
      install_dir: fs.parent(target),
    )
  endforeach
endforeach

# Laid out as in the source, so that the links between them hold.
install_data('../CHANGELOG.md', '../HACKING.md', '../README.md', install_dir: docdir)
install_subdir('../docs', install_dir: docdir)
install_subdir('../examples', install_dir: docdir, exclude_files: 'meson.build')
