apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: carpool
  labels:
    app.kubernetes.io/name: carpool
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: carpool
  # Only carpool-peers has this port, so each pod is scraped once.
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
