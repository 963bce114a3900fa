library_sources += files(
  'answer_text.c',
  'cluster.c',
  'history.c',
  'holders.c',
  'list.c',
  'metrics.c',
  'owner.c',
  'slurm_conf.c',
  'table.c',
  'tools.c',
  'topology_json.c',
  'topology_map.c',
)
