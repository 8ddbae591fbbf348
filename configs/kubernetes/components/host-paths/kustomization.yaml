# Shows the host's root folder to the agent, so that it can check daemons' paths and programs,
# and read a kernel config that is only in /boot.
# docs/security.md says what that exposes.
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
                env: [{name: NODEMUSTER_HOST_PATHS_ROOT, value: /host-root}]
                # Without propagation the agent would miss later mounts, and keep other pods' volumes busy.
                volumeMounts: [{name: root, mountPath: /host-root, readOnly: true, mountPropagation: HostToContainer}]
            volumes: [{name: root, hostPath: {path: /, type: Directory}}]
