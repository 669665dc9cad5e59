apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Two versions must not run side by side, since an upgrade may change the stored formats.
  strategy: {type: Recreate}
  template:
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set LEARNSTREAM_PORT for a Service named learnstream.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      # A rebuild or an upgrade sorts a large partition's events there.
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: learnstream
          image: learnstream
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          envFrom:
            - configMapRef: {name: learnstream}
            # LEARNSTREAM_REDIS, and LEARNSTREAM_KAFKA_USERNAME and _PASSWORD where Kafka asks.
            - secretRef: {name: learnstream-servers}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
