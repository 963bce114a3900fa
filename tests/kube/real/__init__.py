"""berth-kube against a real control plane, kubelet and containerd: ./dev test kube."""
