# For two workers and a gateway on this machine.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: learnstream-worker
    static_configs:
      - targets: ["127.0.0.1:9470", "127.0.0.1:9471"]
  - job_name: learnstream-gateway
    static_configs:
      - targets: ["127.0.0.1:8000"]
