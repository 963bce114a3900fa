"""berth-kube."""
