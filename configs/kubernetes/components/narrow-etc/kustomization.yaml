# Shows the agent /etc/nodemuster in place of the host's whole /etc. The kubelet creates that folder where it
# is missing, so the pod does not start on a node whose /etc is read-only and lacks it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodemuster, namespace: nodemuster-system}
      spec:
        template:
          spec:
            containers:
              - name: agent
                volumeMounts:
                  - {mountPath: /host/etc, $patch: delete}
                  - {name: first-boot, mountPath: /host/etc/nodemuster, readOnly: true}
            volumes:
              - {name: etc, $patch: delete}
              - {name: first-boot, hostPath: {path: /etc/nodemuster, type: DirectoryOrCreate}}
