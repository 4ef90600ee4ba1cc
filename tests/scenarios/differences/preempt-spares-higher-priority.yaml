# drf, in the second tier, would let any small job preempt one that fills the node.
# A job of lower priority may not; one of equal priority still may, as in Volcano.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, preempt, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: drf}, {name: predicates}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low}
value: 1
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: holder}
spec: {queue: default, minMember: 1, priorityClassName: high}
---
apiVersion: v1
kind: Pod
metadata: {name: holder, annotations: {sim.tephra/replicas: '4', scheduling.k8s.io/group-name: holder}}
spec: {schedulerName: volcano, priorityClassName: high, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: lesser, annotations: {sim.tephra/at: 10s}}
spec:
  priorityClassName: low
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: peer, annotations: {sim.tephra/at: 2m}}
spec:
  priorityClassName: high
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
kind: Expect
at: 110s
checks:
- {pods: holder-*, running: 4}
- {pods: lesser-*, pending: 1}
- {commands: evict, count: 0}
---
kind: Expect
at: 5m
checks:
- {pods: peer-*, running: 1, boundBy: 2m10s}
- {pods: holder-*, running: 3}
- {pods: lesser-*, pending: 1}
- {commands: evict, count: 1}
