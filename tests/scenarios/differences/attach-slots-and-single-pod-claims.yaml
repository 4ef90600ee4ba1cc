# On a node with two attach slots, three pods that share a volume use one, and a claim of a non-CSI provisioner uses none.
# Two pods with one ReadWriteOncePod claim take turns in the other slot; a third volume waits for both.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 16, memory: 64Gi}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: worker}
spec: {drivers: [{name: disk.example.com, nodeID: worker, allocatable: {count: 2}}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: common}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], csi: {driver: disk.example.com, volumeHandle: common}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: common}
spec: {volumeName: common, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: single}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOncePod], csi: {driver: disk.example.com, volumeHandle: single}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: single}
spec: {volumeName: single, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: third}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: third}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: third}
spec: {volumeName: third, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: nfs}
provisioner: example.com/nfs
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {storageClassName: nfs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: reader}
spec:
  tasks:
  - {name: main, replicas: 3, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: common}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: writer, annotations: {sim.tephra/replicas: '2', sim.tephra/runtime: 1m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: single}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: extra, annotations: {sim.tephra/at: 10s}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: third}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: filer, annotations: {sim.tephra/at: 20s}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}], volumes: [{name: v0, persistentVolumeClaim: {claimName: files}}]}}}
---
kind: Expect
at: 40s
checks:
- {pods: reader-*, running: 3}
- {pods: writer-*, running: 1, pending: 1}
- {pods: extra-*, pending: 1}
- {pods: filer-*, running: 1}
---
kind: Expect
at: 90s
checks:
- {pods: writer-*, succeeded: 1, running: 1}
- {pods: extra-*, pending: 1}
---
kind: Expect
at: 3m
checks:
- {pods: writer-*, succeeded: 2}
- {pods: extra-*, running: 1, boundAfter: 2m, boundBy: 2m10s}
