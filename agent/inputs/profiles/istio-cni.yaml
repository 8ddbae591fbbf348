apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: istio-cni}
spec:
  images:
    - istio/install-cni
    - gcr.io/istio-release/install-cni
  rules:
    - severity: Warn
      checked: "1.28"
      when: [{env: AMBIENT_ENABLED, values: ["true"]}]
      modules: [ip_set, ip_set_hash_ip]
      source: Istio's platform requirements
      fix: Only ambient mode with iptables needs this
