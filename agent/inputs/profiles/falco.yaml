apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: falco}
spec:
  images:
    - falcosecurity/falco
  rules:
    - versions: "0.40"
      checked: "0.40"
      architectures: [arm64]
      needs: nodemuster.io/page-size=4096
      source: falcosecurity/falco, issue 3476
      fix: Version 0.41 and later run with 16 KiB pages
    - versions: ">=0.41,<0.45"
      checked: "0.44"
      architectures: [arm64]
      needs: nodemuster.io/page-size<16385
      source: falcosecurity/falco, issue 3954
      fix: Version 0.45 and later run with 64 KiB pages
    # The engine is chosen in a ConfigMap, and the default falls back to a kernel module.
    - severity: Warn
      checked: "0.44"
      btf: true
      source: falcosecurity/falco, issue 2792
      fix: Only the modern_ebpf engine needs this
