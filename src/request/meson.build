library_sources += files(
  'host_filter.c',
  'job.c',
  'manifest.c',
  'pod.c',
  'pod_annotations.c',
  'quantity.c',
  'request.c',
  'task.c',
  'task_policies.c',
)
