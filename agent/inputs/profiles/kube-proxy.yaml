apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: kube-proxy}
spec:
  images:
    - registry.k8s.io/kube-proxy
  rules:
    # The mode is usually in a ConfigMap, and then neither rule applies.
    - severity: Warn
      checked: "1.34"
      when: [{arg: proxy-mode, values: [ipvs]}]
      modules: [ip_vs]
      source: kubernetes/kubernetes, issue 92033
    - severity: Warn
      checked: "1.34"
      when: [{arg: proxy-mode, values: [nftables]}]
      unless: [{env: KUBE_PROXY_NFTABLES_SKIP_KERNEL_VERSION_CHECK}]
      kernel: ">=5.13"
      source: kubernetes/kubernetes, pkg/proxy/nftables
