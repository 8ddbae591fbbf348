apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: fluentd}
spec:
  images:
    - fluent/fluentd
    - fluent/fluentd-kubernetes-daemonset
  rules:
    - severity: Warn
      checked: "1.16"
      architectures: [arm64]
      needs: nodemuster.io/page-size=4096
      source: fluent/fluentd, issue 4328
      fix: On a Raspberry Pi 5, kernel=kernel8.img in config.txt boots a kernel with 4 KiB pages
