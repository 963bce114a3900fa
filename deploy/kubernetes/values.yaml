# The image that the Containerfile builds.
image: ""

# The kube-scheduler image that the control plane runs.
schedulerImage: ""

# As in a pod's spec: a list of {name: SECRET}. The secrets have to be in berth-system.
imagePullSecrets: []

# The labels of the hosts that get the agent. By default all Linux hosts do.
nodeSelector: {}

# The extended resources whose devices berth chooses, such as nvidia.com/gpu. Their plugins need one change too.
steer: []

# The site config. Its keys are in docs/reference/files.md.
config: {}
