image:
  # No image is published: build ops/Dockerfile, and push it where your nodes can pull.
  repository: tephra
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# One leads and the others stand by. A shadow, or a log in SQLite, has at most one.
replicas: 2

# Decide and record, but write nothing to the cluster. values-shadow.yaml is the whole profile.
shadow: false

# Whose pods to schedule.
schedulerNames: [volcano]

# The text of volcano-scheduler.conf. This one schedules as Volcano's chart does by default.
schedulerConf: |
  actions: enqueue, allocate, backfill
  tiers:
  - plugins:
    - {name: priority}
    - {name: gang, enablePreemptable: false}
    - {name: conformance}
  - plugins:
    - {name: overcommit}
    - {name: drf, enablePreemptable: false}
    - {name: predicates}
    - {name: proportion}
    - {name: nodeorder}
    - {name: binpack}

# A ConfigMap of this namespace to use instead, such as volcano-scheduler-configmap.
existingConfigMap: ""
# The ConfigMap's key. Volcano's is the file name in its `basic.scheduler_config_file`.
schedulerConfKey: volcano-scheduler.conf

# More flags for `tephra run`, such as --node-selector=pool:gpu.
extraArgs: []
# More environment variables, written as in a container's `env`.
extraEnv: []

lease:
  name: volcano
  # By default, the release's. To share Volcano's Lease, this must be Volcano's namespace.
  namespace: ""

log:
  # nats or sqlite.
  type: nats
  retainFor: 30d
  retainBytes: 4Gi
  nats:
    # nats://host:port[,host:port]/CLUSTER, or tls://. With no login: that goes in urlSecret.
    url: nats://nats:4222/main
    # A Secret whose key `url` is used in place of the above, for an address with a password or a token.
    urlSecret: ""
    # A Secret with the key `nats.creds`: a user's JWT and seed.
    credentialsSecret: ""
    # A Secret with the key `ca.crt`.
    caSecret: ""
    # A Secret with the keys `tls.crt` and `tls.key`: a client certificate.
    certificateSecret: ""
    # Through a long outage of NATS, go on in a file that lasts as long as the pod.
    fallback: false
  sqlite:
    # Leave room for twice retainBytes. It must be a block device: SQLite's WAL does not work over NFS.
    size: 10Gi
    storageClass: ""
    existingClaim: ""

web:
  # A Secret with the key `token`. With it the Service offers the page and the API on port 8484.
  # Without it they listen on the pod's loopback, for `kubectl port-forward`.
  tokenSecret: ""

metrics:
  # For the Prometheus Operator. The pods have the prometheus.io/* annotations either way.
  podMonitor:
    enabled: false
    labels: {}

rbac:
  # Allow updates to nodes, which only deviceshare.NodeLockEnable needs.
  nodeLock: false
  # Allow patches to pods, which only pods with Volcano's queue gate need.
  queueGate: true
  # The one ConfigMap that Tephra may read: the vGPU device plugin's, as deviceshare.KnownGeometriesCMName names it.
  vgpuConfigMap: volcano-vgpu-device-config
  # Let whoever has the view, edit or admin role in a namespace read its PodGroups.
  usersReadPodGroups: true

resources:
  requests: {cpu: "1", memory: 1Gi}
# On OpenShift, set runAsUser, runAsGroup and fsGroup to null, and it chooses them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
# By default the replicas prefer different nodes.
affinity: {}
podAnnotations: {}
podLabels: {}
