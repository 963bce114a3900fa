# UNTESTED on OpenShift: a plain API server accepts the kinds that it knows, and no more has been run.
# hosts.yaml is not listed, because applying it reboots hosts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - scc.yaml
patches:
  - path: namespace.yaml
  - path: agent.yaml
  - path: scheduler.yaml
