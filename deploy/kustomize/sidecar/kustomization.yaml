# Adds memsieve to each Deployment, StatefulSet, DaemonSet and Job with the label `memsieve/sidecar: "true"`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  # Its name ends in a hash, so a new config makes new Pods.
  - name: memsieve
    files: [memsieve.yaml]
  # Its name stays, so a new policy is reloaded.
  - name: memsieve-policy
    files: [policy.yaml]
    options: {disableNameSuffixHash: true}

patches:
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet|DaemonSet|Job, labelSelector: memsieve/sidecar=true}
