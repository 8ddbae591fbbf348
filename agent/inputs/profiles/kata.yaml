apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: kata}
spec:
  images:
    - quay.io/kata-containers/kata-deploy
  rules:
    - severity: Warn
      checked: "3.20"
      paths: [{path: /dev/kvm, type: CharDevice}]
      source: kata-containers/kata-containers, docs/install/README.md
      fix: Only its virtual machines need this
