# These libraries stay out of berth, whose start they would slow.
kube_dependencies = [
  dependencies,
  dependency('libcurl', version: '>= 7.80'),
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('gnutls'),
  dependency('libprotobuf-c'),
  dependency('threads'),
]

subdir('api')
subdir('nri')

kube_transports = static_library(
  'berth-kube-transports',
  'log.c',
  'message.c',
  api_sources,
  nri_sources,
  include_directories: includes,
  dependencies: kube_dependencies,
)

kube_sources = files(
  'agent/agent.c',
  'agent/announce.c',
  'agent/changes.c',
  'agent/choose.c',
  'agent/describe.c',
  'agent/grants.c',
  'agent/hardware.c',
  'agent/hooks.c',
  'agent/outbox.c',
  'agent/records.c',
  'agent/residents.c',
  'agent/roster.c',
  'agent/settle.c',
  'main.c',
  'plan.c',
  'pod_object.c',
  'publication.c',
  'scheduler/applicants.c',
  'scheduler/bind.c',
  'scheduler/bookings.c',
  'scheduler/calls.c',
  'scheduler/filter.c',
  'scheduler/hosts.c',
  'scheduler/models.c',
  'scheduler/preempt.c',
  'scheduler/prioritize.c',
  'scheduler/question.c',
  'scheduler/scheduler.c',
  'scheduler/tree.c',
  'status.c',
)
