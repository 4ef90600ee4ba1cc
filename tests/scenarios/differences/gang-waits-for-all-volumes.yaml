# A gang's volumes take 10 s and 9 minutes, and one member needs none. No member binds until both are ready,
# and all keep their room meanwhile, even from a more urgent job.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 6, memory: 64Gi}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: worker}
spec: {drivers: [{name: disk.example.com, nodeID: worker, allocatable: {count: 25}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: fast, annotations: {sim.tephra/provision-time: 10s}}
spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: slow, annotations: {sim.tephra/provision-time: 9m}}
spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: gang}
spec:
  tasks:
  - {name: head, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
  - {name: fast, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: fast}}]}}}
  - {name: slow, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: slow}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: rival, annotations: {sim.tephra/at: 5s}}
spec:
  priorityClassName: urgent
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 8m50s
checks:
- {claim: fast, phase: Bound}
- {claim: slow, phase: Pending}
- {pods: gang-*, pending: 3}
- {commands: bind, count: 0}
---
kind: Expect
at: 10m
checks:
- {pods: gang-*, running: 3, boundAfter: 9m, boundBy: 9m10s}
- {pods: rival-*, running: 0}
- {commands: revert-volumes, count: 0}
