# Each pod of a gang has a local volume on another node. The gang reclaims both nodes.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata:
  name: n
  annotations: {sim.tephra/replicas: '2'}
status:
  allocatable: {cpu: 2, memory: 64Gi}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: owner}
spec:
  deserved: {cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: guest}
spec:
  deserved: {cpu: 1m}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: v0}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /d}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [n-0]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: v1}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /d}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [n-1]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: c
  annotations: {sim.tephra/replicas: '2'}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
  volumeName: v$(i)
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: b
  annotations: {sim.tephra/replicas: '2'}
spec:
  tasks:
  - name: w
    replicas: 1
    template:
      spec:
        containers:
        - name: m
          image: w
          resources:
            requests: {cpu: 2}
  queue: guest
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: g
  annotations: {sim.tephra/at: '30'}
spec: {minMember: 2, queue: owner}
---
apiVersion: v1
kind: Pod
metadata:
  name: g
  annotations: {sim.tephra/replicas: '2', sim.tephra/at: '30', scheduling.k8s.io/group-name: g}
spec:
  schedulerName: volcano
  containers:
  - name: m
    image: w
    resources:
      requests: {cpu: 2}
  volumes:
  - name: d
    persistentVolumeClaim: {claimName: c-$(i)}
---
kind: Expect
at: 2m
checks:
- {pods: g-*, running: 2}
