# kubectl apply -k deploy; docs/deploy.md has the steps before it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: idpr

resources:
  - kubernetes/namespace.yaml
  - kubernetes/gateway.yaml
  - kubernetes/owner.yaml
  - kubernetes/workers.yaml
  - kubernetes/monitoring.yaml
  - kubernetes/network.yaml
  - kubernetes/autoscaling.yaml  # needs KEDA
  # - kubernetes/route.yaml  # needs a Gateway API gateway, named in that file

# Give both your own image's name and tag. Later the second gets the one that holds a controller.
images:
  - {name: idpr, newName: idpr, newTag: "0.1.0"}
  - {name: idpr-with-controller, newName: idpr, newTag: "0.1.0"}

configMapGenerator:
  - name: settings  # any IDPR_* setting, for the gateways and the owner
    literals:
      - IDPR_PROFILE=paper
      - IDPR_FAST_URL=http://fast:8000/v1
      - IDPR_SLOW_URL=http://slow:8000/v1
  - name: fast
    files: [vllm/fast.yaml]
  - name: slow
    files: [vllm/slow.yaml]
  - name: prometheus
    files: [prometheus/kubernetes.yaml, prometheus/recording.yaml, prometheus/alerts.yaml]
  - name: grafana
    files: [grafana/grafana.ini, grafana/datasource.yaml, grafana/provider.yaml, grafana/dashboard.json]
