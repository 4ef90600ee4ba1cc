# Without balancedresource.volumes the two nodes tie, however many volumes they hold, and the first name wins.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate"
    tiers:
    - plugins: [{name: gang}, {name: predicates}, {name: nodeorder, arguments: {balancedresource.volumes: false}}]
---
apiVersion: v1
kind: Node
metadata: {name: a}
status: {allocatable: {cpu: "16", memory: 32Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: b}
status: {allocatable: {cpu: "16", memory: 32Gi}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: a}
spec: {drivers: [{name: ebs.csi.aws.com, nodeID: a, allocatable: {count: 4}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: b}
spec: {drivers: [{name: ebs.csi.aws.com, nodeID: b, allocatable: {count: 4}}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: own, annotations: {sim.tephra/replicas: "3"}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: ebs.csi.aws.com, volumeHandle: "own-$(i)"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: own, annotations: {sim.tephra/replicas: "3"}}
spec: {volumeName: "own-$(i)", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared, annotations: {sim.tephra/replicas: "1"}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  csi: {driver: ebs.csi.aws.com, volumeHandle: "shared-$(i)"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared, annotations: {sim.tephra/replicas: "1"}}
spec: {volumeName: "shared-$(i)", accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: new, annotations: {sim.tephra/replicas: "1"}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: ebs.csi.aws.com, volumeHandle: "new-$(i)"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: new, annotations: {sim.tephra/replicas: "1"}}
spec: {volumeName: "new-$(i)", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-a, annotations: {sim.tephra/replicas: "3"}}
spec:
  nodeName: a
  containers: [{name: main, image: work, resources: {requests: {cpu: "1", memory: 2Gi}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: "own-$(i)"}}]
---
apiVersion: v1
kind: Pod
metadata: {name: on-b, annotations: {sim.tephra/replicas: "3"}}
spec:
  nodeName: b
  containers: [{name: main, image: work, resources: {requests: {cpu: "1", memory: 2Gi}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: "shared-0"}}]
---
apiVersion: v1
kind: Pod
metadata: {name: database}
spec:
  schedulerName: volcano
  containers: [{name: main, image: work, resources: {requests: {cpu: "1", memory: 2Gi}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: "new-0"}}]
---
kind: Expect
at: 10s
checks:
- {pods: database, running: 1, nodes: [a]}
