apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnstream-gateway
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: learnstream
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      containers:
        - name: learnstream
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          env:
            - name: LEARNSTREAM_TOKEN_SECRET
              valueFrom:
                secretKeyRef: {name: learnstream-tokens, key: secret}
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: 500m, memory: 400Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: learnstream-gateway
spec:
  selector:
    app.kubernetes.io/name: learnstream
    app.kubernetes.io/component: gateway
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: learnstream-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: learnstream
      app.kubernetes.io/component: gateway
