# For the systemd service: what an agent reads beyond what a kubelet's credential already may.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodemuster-kubelet-read
rules:
  - {apiGroups: [nodemuster.io], resources: [pools], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [apps.openyurt.io], resources: [nodepools], verbs: [list]}
  # Read only for a required daemon that has no Ready pod on the node. Without one, that check is skipped.
  - {apiGroups: [""], resources: [namespaces, serviceaccounts, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  # These let the gate say why a pod was never created or scheduled. They also let every kubelet read every
  # pod's spec, so take them out if your nodes must not see each other's pods.
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodemuster-kubelet-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodemuster-kubelet-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
