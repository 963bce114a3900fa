"""berth-kube against Python models of the API server and the runtime. These are part of ./dev test."""
