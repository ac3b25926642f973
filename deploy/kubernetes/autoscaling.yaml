# A threshold is for one replica, and the trigger that asks for most wins. A queue adds workers;
# the running requests keep them, as a queue is empty once there are enough.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fast
spec:
  scaleTargetRef: {name: fast}
  minReplicaCount: 1
  maxReplicaCount: 4
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:  # a new replica takes minutes to be of use
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: idpr:waiting_requests:sum{worker="fast"}
        threshold: "16"
        ignoreNullValues: "false"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: sum(vllm:num_requests_running{job="fast"})
        threshold: "128"
        ignoreNullValues: "false"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: slow
spec:
  scaleTargetRef: {name: slow}
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:  # a new replica takes minutes to be of use
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 1800
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: idpr:waiting_requests:sum{worker="slow"}
        threshold: "4"
        ignoreNullValues: "false"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: sum(vllm:num_requests_running{job="slow"})
        threshold: "64"
        ignoreNullValues: "false"
---
# More workers are no use while every gateway's slots are taken.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gateway
spec:
  scaleTargetRef: {name: gateway}
  minReplicaCount: 2
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: idpr:full_gateways:max
        threshold: "0.7"
        ignoreNullValues: "false"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.idpr.svc:9090
        query: sum(rate(process_cpu_seconds_total{job="gateway"}[2m]))
        threshold: "0.6"
        ignoreNullValues: "false"
