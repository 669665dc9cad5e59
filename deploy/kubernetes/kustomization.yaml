# Workers and gateways for a Kafka and a Redis that you already run. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - gateway.yaml

# What the two Deployments have in common.
patches:
  - path: pod.yaml
    target: {kind: Deployment}

images:
  - name: learnstream
    newName: registry.example/learnstream
    newTag: 0.3.0.dev0

# Workers and gateways must agree on model and policy, so both read this one map.
configMapGenerator:
  - name: learnstream
    literals:
      - LEARNSTREAM_KAFKA=kafka:9092
      - LEARNSTREAM_PREFIX=learnstream
      - LEARNSTREAM_REPLICAS=3
