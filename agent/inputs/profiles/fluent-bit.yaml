apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: fluent-bit}
spec:
  images:
    - cr.fluentbit.io/fluent/fluent-bit
  rules:
    - versions: ">=2.0.9"
      checked: "5.1"
      architectures: [arm64]
      needs: nodemuster.io/page-size=4096
      source: fluent/fluent-bit, dockerfiles/Dockerfile and issues 5778 and 10941
      fix: On a Raspberry Pi 5, kernel=kernel8.img in config.txt boots a kernel with 4 KiB pages
