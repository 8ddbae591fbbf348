# Maps merge with these defaults, so take one out with null, as in `resources: {limits: null}`.

# No image is published. Build one from the project's Dockerfile, and name it here.
image:
  repository: nodemuster
  # Default: the chart's appVersion.
  tag: ""
  # Used in place of the tag, as in sha256:...
  digest: ""
  pullPolicy: IfNotPresent
# As in a pod: [{name: our-registry}]
imagePullSecrets: []

# For every object and pod.
commonLabels: {}

# The agent's config file. A change rolls the agents. The chart itself sets nodeName, hostRoot, hostPathsRoot,
# stateDir, metricsListen and aggregatorWaitSeconds.
config: {}
#  apiServer: https://192.0.2.1:6443

# Taint keys, or prefixes that end in "/", that agents may change. nodemuster.io/ is always allowed.
allowedTaints: []

# Each Pool's spec, by its name. Neither Helm, Argo CD nor Flux deletes one: use `kubectl delete pool`.
pools: {}
#  edge:
#    requiredDaemonSets: [{namespace: kube-system, name: log-shipper}]
#    labels: {example.com/tier: edge}

# The same for DaemonProfiles.
profiles: {}

# These are for the agent's pods.
podLabels: {}
podAnnotations: {}
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}
priorityClassName: system-node-critical
tolerations: [{operator: Exists}]
nodeSelector: {kubernetes.io/os: linux}
affinity:
  nodeAffinity:
    # A pod for a virtual node would stay Pending, and a rollout would never finish.
    # Terms of your own replace this one, so repeat it in each.
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
            - {key: type, operator: NotIn, values: [virtual-kubelet]}
            - {key: liqo.io/type, operator: NotIn, values: [virtual-node]}
env: []
# How many agents restart at a time. Offline nodes count as unavailable, hence a share.
maxUnavailable: 25%

# Shows the host's root folder to the agent, read-only, so that it can check daemons' paths and programs.
hostPaths:
  enabled: false

# Mounts /etc/nodemuster itself, so the agent follows edits of the environment file, and not even the init
# container sees the rest of /etc. Not for Talos, whose /etc is read-only.
narrowEtc:
  enabled: false

# A second listener on every address of the node, for health and metrics only.
metrics:
  enabled: false
  port: 10297

# The grants for nodes that run the agent as a systemd service, with the kubelet's credential. They include
# the aggregator's, which lifts the startup taint for those nodes.
kubeletRead:
  enabled: false

# It runs unless both `reports.enabled` and `enabled` are off.
aggregator:
  # It reads the DaemonSets and their images once, and keeps the DaemonReports that the agents watch.
  reports:
    enabled: true
    # Whose images it reads: those of the daemons that a Pool requires, `all` or `none`.
    images: required
    # Each is REGISTRY=URL, as in docker.io=https://mirror.example.
    mirrors: []
    # Logins, in a Secret of type kubernetes.io/dockerconfigjson. It need not exist.
    dockerConfigSecret: nodemuster-registries
    # A private CA, under the key ca.crt. It need not exist.
    caConfigMap: nodemuster-registries
    # Until an aggregator has run once, an agent waits this long after its start before it joins a pool.
    # Raise it where pulling the aggregator's image takes long.
    waitSeconds: 60
  # It also serves address lists and the fleet's metrics, behind a Service and a token.
  enabled: false
  # Only one of them writes reports. On the host's network each needs a node of its own.
  replicas: 1
  # Default: the host's network, or with `enabled` the pod network, which keeps the lists off the node's addresses.
  # With both this and `enabled`, it serves the lists in plain HTTP on every address of its node.
  hostNetwork: null
  # With `enabled`, it keeps each Pool's counts and Ready condition.
  writeStatus: true
  # The bearer token that clients must send. The chart makes none up, since each rendering would differ.
  token:
    secretName: nodemuster-aggregator
    secretKey: token
    # If set, the chart makes that Secret. Otherwise you do.
    value: ""
  podLabels: {}
  podAnnotations: {}
  # Unless you change its memory here, it has a limit of 512Mi. With `enabled` it has none, since it watches every pod.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  # None, so that it never preempts a daemon.
  priorityClassName: ""
  # Default: the startup taints. On the host's network, also those of a cluster's start and of the Pools above.
  tolerations: []
  nodeSelector: {kubernetes.io/os: linux}
  affinity:
    nodeAffinity:
      # It watches the whole cluster, which is better not done over an edge uplink.
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: nodemuster.io/site, operator: NotIn, values: [edge]}]
  env: []

# Objects for the Prometheus Operator, whose CRDs must be installed.
prometheus:
  # Those by which your Prometheus selects these objects, such as {release: kube-prometheus-stack}.
  labels: {}
  # Default: that of your Prometheus.
  interval: ""
  # Scrapes the aggregator, as the job nodemuster-fleet.
  serviceMonitor:
    enabled: false
  # Scrapes every agent, as the job nodemuster. It turns on the metrics listener.
  podMonitor:
    enabled: false
  # The alerts for each node, and with the aggregator those for the fleet.
  rules:
    enabled: false

# A quota that limits nothing. GKE admits the critical priority classes only where there is one.
criticalQuota:
  enabled: true

# Turn this off if something else keeps the CRDs up to date.
crds:
  enabled: true
