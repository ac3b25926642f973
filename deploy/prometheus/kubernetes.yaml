global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [recording.yaml, alerts.yaml]

# Each name is a headless Service, so Prometheus needs no access to the cluster's API.
scrape_configs:
  - job_name: gateway
    dns_sd_configs: [{names: [gateway-pods], type: A, port: 8000}]
  - job_name: owner
    dns_sd_configs: [{names: [owner], type: A, port: 8000}]
  - job_name: fast
    dns_sd_configs: [{names: [fast], type: A, port: 8000}]
  - job_name: slow
    dns_sd_configs: [{names: [slow], type: A, port: 8000}]
