apiVersion: v1
kind: Namespace
metadata:
  name: idpr
  labels:
    pod-security.kubernetes.io/enforce: restricted
