# `make chart` copies this from configs/kubernetes/quota.yaml. Edit that file.
# GKE admits the critical priority classes only in a namespace with a quota that names them. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodemuster-critical-pods
  namespace: nodemuster-system
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
