# UNTESTED on OpenShift. Each worker that is labelled node-role.kubernetes.io/berth= is drained and rebooted.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: berth
  labels: {pools.operator.machineconfiguration.openshift.io/berth: ""}
spec:
  machineConfigSelector:
    matchExpressions:
      - {key: machineconfiguration.openshift.io/role, operator: In, values: [worker, berth]}
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/berth: ""}
---
# No PerformanceProfile may select this pool: it would turn the static CPU manager back on.
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: berth
spec:
  machineConfigPoolSelector:
    matchLabels: {pools.operator.machineconfiguration.openshift.io/berth: ""}
  kubeletConfig:
    cpuManagerPolicy: none
    memoryManagerPolicy: None
    topologyManagerPolicy: none
    # The same as reserved.cpus in the site config, and as infra_ctr_cpuset below.
    reservedSystemCPUs: "0-1"
---
# Writes this drop-in for CRI-O:
#
#   [crio.runtime]
#   infra_ctr_cpuset = "0-1"
#   [crio.nri]
#   enable_nri = true
#   [crio.nri.default_validator]
#   nri_enable_default_validator = true
#
# The cpuset keeps conmon and the pause containers, which no plugin sees, off the granted CPUs. The validator has no
# list of its own, so it holds back only the pods that berth has bound. CRI-O before 1.34 passes over it.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-berth-nri
  labels: {machineconfiguration.openshift.io/role: berth}
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/crio/crio.conf.d/99-berth.conf
          mode: 420
          overwrite: true
          contents:
            source: "data:,\
              %5Bcrio.runtime%5D%0A\
              infra_ctr_cpuset%20%3D%20%220-1%22%0A\
              %5Bcrio.nri%5D%0A\
              enable_nri%20%3D%20true%0A\
              %5Bcrio.nri.default_validator%5D%0A\
              nri_enable_default_validator%20%3D%20true%0A"
