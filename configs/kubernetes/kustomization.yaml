# The agents and the aggregator. Set the image, and add components/, in an overlay: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - policy.yaml
  - daemonset.yaml
  - aggregator-rbac.yaml
  - aggregator.yaml
configMapGenerator:
  # Its name carries a hash, so a change rolls the pods.
  - name: nodemuster
    namespace: nodemuster-system
    literals:
      - "config.yaml=version: 1"
