apiVersion: apps/v1
kind: Deployment
metadata:
  name: carpool
spec:
  # The autoscaler owns the number of replicas.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop pause, shutdown_timeout (330 s) and a margin.
      terminationGracePeriodSeconds: 340
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        fsGroup: 10001
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: carpool
      containers:
        - name: carpool
          image: carpool:0.2.0
          args: [--config, /etc/carpool/config/carpool.yaml]
          ports:
            - {name: postgres, containerPort: 6432}
            - {name: http, containerPort: 9127}
          # No CPU limit: a throttled event loop stalls every client.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 512Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          lifecycle:
            # Keep accepting until the Service has stopped sending clients here.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Whole directories: a subPath mount is never updated.
          volumeMounts:
            - {name: config, mountPath: /etc/carpool/config, readOnly: true}
            - {name: secret, mountPath: /etc/carpool/secret, readOnly: true}
            - {name: tls, mountPath: /etc/carpool/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: carpool}
        - name: secret
          secret: {secretName: carpool, defaultMode: 0440}
        # Optional, for a carpool.yaml without TLS. One with it names the missing file and exits.
        - name: tls
          secret: {secretName: carpool-tls, defaultMode: 0440, optional: true}
