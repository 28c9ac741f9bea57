# Takes submitted runs, and those of a server or a worker that has died.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: steadrun-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: steadrun-worker}
  template:
    metadata:
      labels: {app: steadrun-worker}
    spec:
      securityContext: {runAsNonRoot: true}
      automountServiceAccountToken: false
      # Longer than STEADRUN_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 45
      containers:
        - name: worker
          image: steadrun
          # A program joins Ray through a node on its own machine, so each worker starts one.
          command: [bash, -c]
          args:
            - >-
              ray start --address "$STEADRUN_RAY_ADDRESS" --num-cpus 1 --disable-usage-stats &&
              exec steadrun worker --agent agent.py --host 0.0.0.0 --port 8000 --runs-per-actor 10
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
