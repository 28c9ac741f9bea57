apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: steadrun
spec:
  headGroupSpec:
    rayStartParams: {include-dashboard: "false", disable-usage-stats: "true"}
    template:
      spec:
        securityContext: {runAsNonRoot: true}
        automountServiceAccountToken: false
        containers:
          - name: ray
            image: steadrun
            envFrom: [{secretRef: {name: steadrun}}]
            env:
              - {name: RAY_AUTH_MODE, value: token}
              # Give a silent node up within seconds, so that its runs move on.
              - {name: RAY_health_check_period_ms, value: "1000"}
              - {name: RAY_health_check_timeout_ms, value: "2000"}
              - {name: RAY_health_check_failure_threshold, value: "3"}
            ports: [{name: gcs-server, containerPort: 6379}]
            # KubeRay's own probes need Ray's dashboard, which the image leaves out.
            readinessProbe: {tcpSocket: {port: 6379}}
            livenessProbe: {tcpSocket: {port: 6379}, initialDelaySeconds: 60}
            resources:
              requests: {cpu: "1", memory: 3Gi}
              limits: {cpu: "1", memory: 3Gi}
  workerGroupSpecs:
    - groupName: actors
      # Scale by hand: actors ask for no CPU, so Ray's autoscaler would never add a node.
      replicas: 2
      minReplicas: 0
      maxReplicas: 100
      rayStartParams: {node-manager-port: "8076"}
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          automountServiceAccountToken: false
          containers:
            - name: ray
              image: steadrun
              envFrom: [{secretRef: {name: steadrun}}]
              env:
                - {name: RAY_AUTH_MODE, value: token}
                # KubeRay's init container, which waits for the head, copies `env` and not `envFrom`.
                - name: RAY_AUTH_TOKEN
                  valueFrom: {secretKeyRef: {name: steadrun, key: RAY_AUTH_TOKEN}}
              readinessProbe: {tcpSocket: {port: 8076}}
              livenessProbe: {tcpSocket: {port: 8076}, initialDelaySeconds: 60}
              resources:
                requests: {cpu: "2", memory: 3Gi}
                limits: {cpu: "2", memory: 3Gi}
