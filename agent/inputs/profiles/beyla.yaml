apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: beyla}
spec:
  images:
    - grafana/beyla
  rules:
    - severity: Warn
      versions: ">=2"
      checked: "2"
      kernel: ">=5.8"
      exceptKernels: ["4.18.0-*.el8*"]
      source: Beyla's requirements
    - severity: Warn
      versions: ">=2"
      checked: "2"
      btf: true
      source: Beyla's requirements
