apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: envoy}
spec:
  images:
    - envoyproxy/envoy
  rules:
    - versions: ">=1.17"
      checked: "1.36"
      architectures: [arm64]
      needs: nodemuster.io/va-bits>47
      source: envoyproxy/envoy, issues 15235 and 23339
      fix: Or boot a kernel built with CONFIG_ARM64_VA_BITS_48
