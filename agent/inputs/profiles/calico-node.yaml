apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: calico-node}
spec:
  images:
    - quay.io/calico/node
    - quay.io/calico/cni
  rules:
    - versions: ">=3.31"
      checked: "3.32"
      architectures: [amd64]
      needs: nodemuster.io/cpu-level>1
      source: projectcalico/calico, lib.Makefile and issue 11352
      fix: In a virtual machine, choose the host's CPU type
    - severity: Warn
      checked: "3.32"
      when: [{env: CALICO_IPV4POOL_IPIP, values: [Always, CrossSubnet]}]
      modules: [ipip]
      source: Calico's system requirements
    - severity: Warn
      checked: "3.32"
      when: [{env: CALICO_IPV4POOL_VXLAN, values: [Always, CrossSubnet]}]
      modules: [vxlan]
      source: Calico's system requirements
