# A volume takes 33 s and the limit is 30 s: the bind is reverted 3 s too early, another job takes the room,
# and the pod waits 25 minutes. It then goes ahead of the rest of the backlog.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins:
      - name: overcommit
      - name: drf
      - name: predicates
        arguments: {volumebinding.bindTimeoutSeconds: 30}
      - name: proportion
      - name: nodeorder
---
apiVersion: v1
kind: Node
metadata: {name: worker, labels: {topology.kubernetes.io/zone: eu-central-1a}}
status: {allocatable: {cpu: "4", memory: 16Gi}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: worker}
spec: {drivers: [{name: ebs.csi.aws.com, nodeID: worker, allocatable: {count: 25}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: ebs, annotations: {sim.tephra/provision-time: 33s}}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: executor}
spec:
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {cpu: "4"}, limits: {cpu: "4"}}}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: scratch}}]
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: backlog, annotations: {sim.tephra/at: "5s", sim.tephra/runtime: "25m", sim.tephra/replicas: "2"}}
spec:
  priorityClassName: urgent
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {cpu: "4"}, limits: {cpu: "4"}}}]
---
kind: Expect
at: 2m
checks:
- {commands: revert-volumes, pods: "executor-*", count: 1}
- {claim: scratch, phase: Bound}
- {pods: "executor-*", pending: 1}
- {pods: "backlog-*", running: 1}
---
kind: Expect
at: 27m
checks:
- {pods: "executor-*", running: 1, boundAfter: 25m30s, boundBy: 25m40s}
- {pods: "backlog-*", succeeded: 1, running: 0}
- {commands: revert-volumes, count: 1}
