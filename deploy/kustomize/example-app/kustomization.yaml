apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [app.yaml]
components: [../sidecar, config]

images:
  # Where you pushed what deploy/Dockerfile builds.
  - {name: memsieve, newName: memsieve, newTag: 0.1.0}
