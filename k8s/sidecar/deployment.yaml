# An application with its own Carpool on loopback, where PostgreSQL checks the password.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      # An init container that restarts is a sidecar: it starts before the application and stops
      # after it.
      initContainers:
        - name: carpool
          image: carpool:0.2.0
          restartPolicy: Always
          env:
            - {name: CARPOOL_BACKEND, value: "postgres:5432"}
            - {name: CARPOOL_POOLERS, value: "1"}
            - {name: CARPOOL_MAX_POOL_SIZE, value: "5"}
            # Probes arrive at the pod's address. The PostgreSQL listener stays on loopback.
            - {name: CARPOOL_HTTP_HOST, value: 0.0.0.0}
          ports:
            - {name: http, containerPort: 9127}
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 384Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: app
          image: your-application:1.0
          env:
            - {name: PGHOST, value: 127.0.0.1}
            - {name: PGPORT, value: "6432"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
