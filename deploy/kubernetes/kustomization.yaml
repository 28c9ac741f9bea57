# Needs the KubeRay operator, a PostgreSQL database, and a Secret named steadrun.
# See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ray-cluster.yaml, server.yaml, worker.yaml]
images:
  - {name: steadrun, newName: steadrun, newTag: 0.1.0}
