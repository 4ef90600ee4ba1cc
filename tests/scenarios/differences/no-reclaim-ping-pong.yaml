# Either job would be over its queue's deserved cpu and under its deserved memory, so each could evict the other.
# Neither does: the second waits for the first to end.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 4, memory: 16Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: left}
spec: {deserved: {cpu: 2, memory: 8Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: right}
spec: {deserved: {cpu: 2, memory: 8Gi}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: first, annotations: {sim.tephra/runtime: 11m}}
spec:
  queue: left
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 3, memory: 1Gi}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: second, annotations: {sim.tephra/at: 30s}}
spec:
  queue: right
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 3, memory: 1Gi}}}]}}}
---
kind: Expect
at: 10m30s
checks:
- {pods: first-*, running: 1, boundBy: 5s}
- {pods: second-*, pending: 1}
- {commands: evict, count: 0}
---
kind: Expect
at: 12m
checks:
- {pods: second-*, running: 1, boundAfter: 11m, boundBy: 11m10s}
- {commands: evict, count: 0}
