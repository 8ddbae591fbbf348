apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: tetragon}
spec:
  images:
    - quay.io/cilium/tetragon
  rules:
    - checked: "1.7"
      unless: [{arg: btf}, {env: TETRAGON_BTF}]
      btf: true
      source: cilium/tetragon, pkg/btf/btf.go
      fix: If its ConfigMap names a BTF file instead, let the Pool ignore this code
