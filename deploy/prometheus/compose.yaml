global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [recording.yaml, alerts.yaml]

scrape_configs:
  - job_name: gateway
    static_configs:
      - targets: ["gateway:8000"]
  - job_name: fast
    static_configs:
      - targets: ["fast:8000"]
  - job_name: slow
    static_configs:
      - targets: ["slow:8000"]
