apiVersion: v1
kind: Service
metadata:
  name: carpool
spec:
  ports:
    - {name: postgres, port: 6432, targetPort: postgres}
---
# One address per pod, for cancel_peers and for scraping.
apiVersion: v1
kind: Service
metadata:
  name: carpool-peers
spec:
  clusterIP: None
  # A pod that is draining still runs queries that a client may cancel.
  publishNotReadyAddresses: true
  ports:
    - {name: postgres, port: 6432, targetPort: postgres}
    - {name: http, port: 9127, targetPort: http}
