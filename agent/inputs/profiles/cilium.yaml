apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: cilium}
spec:
  images:
    - quay.io/cilium/cilium
  rules:
    - checked: "1.20"
      kernelConfig: [BPF_SYSCALL, BPF_JIT]
      source: cilium/cilium, Documentation/operations/system_requirements.rst
    - severity: Warn
      versions: ">=1.18"
      checked: "1.20"
      kernel: ">=5.10"
      exceptKernels: ["4.18.0-*.el8*"]
      source: cilium/cilium, Documentation/operations/system_requirements.rst
    - severity: Warn
      versions: ">=1.16,<1.18"
      checked: "1.17"
      kernel: ">=5.4"
      exceptKernels: ["4.18.0-*.el8*"]
      source: cilium/cilium, Documentation/operations/system_requirements.rst
    - severity: Warn
      checked: "1.20"
      modules: [vxlan]
      source: cilium/cilium, Documentation/operations/system_requirements.rst
      fix: Only the default tunnel mode needs this
