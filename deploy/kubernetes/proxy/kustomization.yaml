# For use beside ../base, whose account and site config it takes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth-system
resources:
  - proxy.yaml
