# Each attempt is reverted after 60 s, and the pause between attempts doubles from 10 s up to 5 minutes.
# So the reverts come at about 60, 130, 210, 310, 450, 670, 1030 and 1390 s.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf}, {name: predicates, arguments: {volumebinding.bindTimeoutSeconds: 60}}, {name: proportion}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: worker}
spec: {drivers: [{name: disk.example.com, nodeID: worker, allocatable: {count: 25}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk, annotations: {sim.tephra/provision-time: never}}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: writer}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: data}}]}}}
---
kind: Expect
at: 55s
checks:
- {commands: revert-volumes, count: 0}
---
kind: Expect
at: 125s
checks:
- {commands: revert-volumes, count: 1}
---
kind: Expect
at: 170s
checks:
- {commands: revert-volumes, count: 2}
---
kind: Expect
at: 11m
checks:
- {commands: revert-volumes, count: 5}
---
kind: Expect
at: 25m
checks:
- {commands: revert-volumes, count: 8}
- {pods: writer-*, pending: 1}
- {claim: data, phase: Pending}
- {commands: bind, count: 0}
