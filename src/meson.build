#   util     sets, sizes, arenas, strings, and documents
#   model    configs, machines, requests, placements and grants
#   solver   compiles a request and places it; the queue's policy
#   host     makes the kernel hold a job to its grant
#   compat   pods, PBS, JSDL and Slurm
#   ledger   the shared record of grants, in SQLite or through berthd
#   report   text, JSON and pictures; doctor and simulate
#
# Each layer, and all that it may use. programs/ may use them all.
layers = [
  ['util', []],
  ['model', ['util']],
  ['solver', ['util', 'model']],
  ['host', ['util', 'model']],
  ['compat', ['util', 'model', 'solver']],
  ['ledger', ['util', 'model', 'solver', 'host', 'compat']],
  ['report', ['util', 'model', 'solver', 'host', 'compat', 'ledger']],
]

archives = {}
library_parts = []
foreach layer : layers
  name = layer[0]
  subdir(name)
  archive = static_library(
    'berth-' + name,
    sources,
    include_directories: includes,
    dependencies: dependencies,
    pic: true,
  )
  below = []
  foreach lower : layer[1]
    below += archives[lower]
  endforeach
  # Nothing uses this. It fails to link if the layer needs a symbol from any other than those below it.
  shared_library('berth-' + name + '-check', link_whole: archive, link_with: below, dependencies: dependencies)
  archives += {name: archive}
  library_parts += archive
endforeach

subdir('programs')
