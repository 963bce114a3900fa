# Apart from the agent, so that the devices stay with the kubelet while the agent restarts.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-proxy
  labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: proxy}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: proxy}
      annotations:
        tolerate-missing-nri-plugins.noderesource.dev: "true"
    spec:
      serviceAccountName: berth-agent
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      # It has to see the same NICs, ledger and jobs as the agent does.
      hostNetwork: true
      hostPID: true
      containers:
        - name: proxy
          image: berth
          command:
            - berth-kube
            - proxy
            - --status=127.0.0.1:10282
            - --kubelet-dir=/proc/1/root/var/lib/kubelet
          args: [--steer=nvidia.com/gpu]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            # No CPU limit: the kubelet admits no pod while it waits for the proxy.
            requests: {cpu: 20m, memory: 32Mi}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 10282, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 10282, path: /readyz}
            timeoutSeconds: 5
          volumeMounts:
            - {name: site, mountPath: /etc/berth, readOnly: true}
            - {name: plugins, mountPath: /run/berth-plugins}
            - {name: ledger, mountPath: /var/lib/berth}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
      volumes:
        - name: site
          configMap: {name: berth-site}
        - name: plugins
          hostPath: {path: /run/berth-plugins, type: DirectoryOrCreate}
        - name: ledger
          hostPath: {path: /var/lib/berth, type: DirectoryOrCreate}
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
