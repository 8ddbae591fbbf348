# The agent's config. After a change: systemctl restart nodemuster
version: 1

# The kubelet's credential. The agent waits for this file. With no kubeconfig, it uses no cluster.
#   k3s       /var/lib/rancher/k3s/agent/kubelet.kubeconfig
#   RKE2      /var/lib/rancher/rke2/agent/kubelet.kubeconfig
#   OpenYurt  /var/lib/openyurt/kubelet.conf
#   others    /var/lib/kubelet/kubeconfig
kubeconfig: /etc/kubernetes/kubelet.conf

# Default: the host name. It must be the name that the kubelet registers.
#nodeName: pi-1
