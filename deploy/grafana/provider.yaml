apiVersion: 1
providers:
  - name: idpr
    type: file
    options: {path: /etc/grafana/dashboards}
