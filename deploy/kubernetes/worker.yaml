apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnstream-worker
spec:
  replicas: 2  # Workers beyond the number of partitions stay idle.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: learnstream
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
    spec:
      containers:
        - name: learnstream
          args: [worker, --http-host, 0.0.0.0, --http-port, "9470"]
          ports: [{name: http, containerPort: 9470}]
          resources:
            requests: {cpu: "1", memory: 700Mi}  # A worker uses one core at most.
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: learnstream-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: learnstream
      app.kubernetes.io/component: worker
