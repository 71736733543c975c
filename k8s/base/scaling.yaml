apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: carpool
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: carpool}
  minReplicas: 2
  # Each replica has its own pools: max_server_connections in carpool.yaml depends on this.
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # Removing a pod makes its clients reconnect, so do it seldom.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: carpool
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: carpool
