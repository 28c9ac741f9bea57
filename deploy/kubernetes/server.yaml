apiVersion: apps/v1
kind: Deployment
metadata:
  name: steadrun
spec:
  replicas: 2
  selector:
    matchLabels: {app: steadrun}
  template:
    metadata:
      labels: {app: steadrun}
    spec:
      securityContext: {runAsNonRoot: true}
      automountServiceAccountToken: false
      # Longer than STEADRUN_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 45
      containers:
        - name: server
          image: steadrun
          # A program joins Ray through a node on its own machine, so each server starts one.
          command: [bash, -c]
          args:
            - >-
              ray start --address "$STEADRUN_RAY_ADDRESS" --num-cpus 1 --disable-usage-stats &&
              exec steadrun serve --agent agent.py --host 0.0.0.0 --runs-per-actor 10
          envFrom: [{secretRef: {name: steadrun}}]
          env:
            - {name: RAY_AUTH_MODE, value: token}
            - {name: STEADRUN_RAY_ADDRESS, value: "steadrun-head-svc:6379"}
            - {name: STEADRUN_MAX_ACTORS, value: "4"}
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
          volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
      volumes: [{name: shared-memory, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata:
  name: steadrun
spec:
  selector: {app: steadrun}
  ports: [{name: http, port: 8000, targetPort: http}]
