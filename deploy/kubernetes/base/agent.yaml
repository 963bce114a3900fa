apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: agent}
      annotations:
        # A runtime that requires the plugin has to start the plugin's own container without it.
        tolerate-missing-nri-plugins.noderesource.dev: "true"
    spec:
      serviceAccountName: berth-agent
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      # sysfs names only the NICs of the reader's network namespace, and the ledger knows its host by name.
      hostNetwork: true
      # To move other containers' pages, and to reach the kubelet's files and irqbalance through /proc/1/root.
      hostPID: true
      containers:
        - name: agent
          image: berth
          command:
            - berth-kube
            - agent
            - --status=127.0.0.1:10281
            - --nri-plugins=/opt/nri/plugins
            - --kubelet-dir=/proc/1/root/var/lib/kubelet
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # The scheduler sends pods to this host only while this pod is ready.
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          securityContext:
            # Any other container has /proc/irq read-only, and runc allows no mount over it.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            # No CPU limit: a throttled agent would miss the runtime's two seconds for each call.
            requests: {cpu: 50m, memory: 64Mi}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 10281, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 10281, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          volumeMounts:
            - {name: site, mountPath: /etc/berth, readOnly: true}
            - {name: nri, mountPath: /var/run/nri}
            - {name: nri-plugins, mountPath: /opt/nri/plugins}
            - {name: ledger, mountPath: /var/lib/berth}
            - {name: run, mountPath: /run/berth}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
      volumes:
        - name: site
          configMap: {name: berth-site}
        # The folder, because a runtime that restarts makes a new socket.
        - name: nri
          hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
        - name: nri-plugins
          hostPath: {path: /opt/nri/plugins, type: DirectoryOrCreate}
        - name: ledger
          hostPath: {path: /var/lib/berth, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/berth, type: DirectoryOrCreate}
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
