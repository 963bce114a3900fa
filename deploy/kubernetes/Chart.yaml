apiVersion: v2
name: berth
description: Gives pods their own cores, NUMA memory, huge pages and devices, with a policy for each resource
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
