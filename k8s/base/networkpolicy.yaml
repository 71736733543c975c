# Who may connect to Carpool. Probes and kubectl port-forward come from the node, and always may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: carpool
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: carpool
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: postgres
      from:
        # An expression, since kustomize would add Carpool's own label to matchLabels.
        - podSelector:
            matchExpressions:
              - {key: carpool-client, operator: In, values: ["true"]}
        # Replicas forward cancel requests to each other.
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: carpool
    - ports:
        - port: http
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
