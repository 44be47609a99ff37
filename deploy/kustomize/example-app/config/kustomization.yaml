# A component, because a kustomization's own generators run before the sidecar's ConfigMaps exist.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - {name: memsieve, behavior: replace, files: [memsieve.yaml]}
  - {name: memsieve-policy, behavior: replace, files: [policy.yaml]}
