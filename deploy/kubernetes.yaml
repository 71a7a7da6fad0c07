# See docs/deployment.md. It needs your image, and a Secret named tickonce with the keys url and token.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickonce-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: tickonce-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickonce-worker}
      # Only workers know how late their runs start, and what faults they meet.
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080", prometheus.io/path: /metrics}
    spec:
      # Longer than --shutdown-timeout, so that unfinished ticks are handed back before the kill.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: tickonce-app:1
          args: [run, "app:scheduler", --health, "0.0.0.0:8080", --metrics, --shutdown-timeout, 20s]
          env:
            - name: TICKONCE_URL
              valueFrom:
                secretKeyRef: {name: tickonce, key: url}
          ports:
            - {name: health, containerPort: 8080}
          # Keeps a rollout from replacing working pods with ones that cannot reach the store.
          readinessProbe:
            httpGet: {path: /, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
          # It restarts a worker that is frozen or used up. Patient, since it also fails while the store is down.
          livenessProbe:
            httpGet: {path: /, port: health}
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickonce-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tickonce-worker}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickonce-dashboard
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tickonce-dashboard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickonce-dashboard}
    spec:
      automountServiceAccountToken: false
      containers:
        # It exits, and is restarted, until a worker has set the store up.
        - name: dashboard
          image: tickonce-app:1
          args: [web, --host, 0.0.0.0, --port, "8421"]
          env:
            - name: TICKONCE_URL
              valueFrom:
                secretKeyRef: {name: tickonce, key: url}
            - name: TICKONCE_TOKEN
              valueFrom:
                secretKeyRef: {name: tickonce, key: token}
          ports:
            - {name: http, containerPort: 8421}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /live, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: tickonce-dashboard
spec:
  selector: {app.kubernetes.io/name: tickonce-dashboard}
  ports:
    - {name: http, port: 8421, targetPort: http}
