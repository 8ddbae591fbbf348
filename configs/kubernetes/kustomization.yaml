# The agent as a DaemonSet. Set the image, and add components/, in an overlay: see docs/kustomize.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - policy.yaml
  - daemonset.yaml
configMapGenerator:
  # Its name carries a hash, so a change rolls the agents.
  - name: nodemuster
    namespace: nodemuster-system
    literals:
      - "config.yaml=version: 1"
