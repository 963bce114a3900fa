# These libraries stay out of berth, whose start they would slow.
kube_dependencies = [
  dependencies,
  dependency('libcurl', version: '>= 7.80'),
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('gnutls'),
  dependency('libprotobuf-c'),
  dependency('threads'),
]

subdir('client')
subdir('nri')

kube_transports = static_library(
  'berth-kube-transports',
  'message.c',
  client_sources,
  nri_sources,
  include_directories: includes,
  dependencies: kube_dependencies,
)

host_sources = files('host/handover.c', 'host/kubelet.c')
gate_sources = [files('gate/hooks.c', 'gate/main.c'), host_sources, nri_sources]

kube_sources = host_sources + files(
  'event.c',
  'main.c',
  'map.c',
  'plan.c',
  'pod_object.c',
  'publication.c',
  'status.c',
  'agent/admission.c',
  'agent/agent.c',
  'agent/announce.c',
  'agent/changes.c',
  'agent/checkpoint.c',
  'agent/choose.c',
  'agent/containers.c',
  'agent/describe.c',
  'agent/gate.c',
  'agent/grants.c',
  'agent/hardware.c',
  'agent/hooks.c',
  'agent/memory.c',
  'agent/pod_cache.c',
  'agent/reconcile.c',
  'agent/resize.c',
  'agent/sandboxes.c',
  'agent/synthetic_pod.c',
  'agent/tuning.c',
  'agent/workqueue.c',
  'extender/assumed_pods.c',
  'extender/bind.c',
  'extender/bound_pods.c',
  'extender/budgets.c',
  'extender/calls.c',
  'extender/cycle.c',
  'extender/filter.c',
  'extender/hosts.c',
  'extender/models.c',
  'extender/nominations.c',
  'extender/pending_pods.c',
  'extender/preempt.c',
  'extender/preemptors.c',
  'extender/prioritize.c',
  'extender/scheduler.c',
  'extender/victims.c',
)
