apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: cilium-envoy}
spec:
  images:
    - quay.io/cilium/cilium-envoy
  rules:
    # The tag is Envoy's version.
    - checked: "1.36"
      architectures: [arm64]
      needs: nodemuster.io/va-bits>47
      source: cilium/proxy, README.md and issue 1027
      fix: Or boot a kernel built with CONFIG_ARM64_VA_BITS_48
