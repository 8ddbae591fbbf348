apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: vector}
spec:
  images:
    - timberio/vector
    - ghcr.io/vectordotdev/vector
  rules:
    - versions: "<0.33"
      checked: "0.33"
      architectures: [arm64]
      needs: nodemuster.io/page-size=4096
      source: vectordotdev/vector, release notes of 0.33.0
      fix: Version 0.33 and later run with larger pages
