# Small jobs overlap without end, so a job that needs the whole node is never even admitted.
# After the default 15 minutes it reserves the node, starts when the last small job ends, and the stream then goes on.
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
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: small, annotations: {sim.tephra/replicas: '60', sim.tephra/every: 30s, sim.tephra/runtime: 100s}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: large, annotations: {sim.tephra/at: 105s, sim.tephra/runtime: 1m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
kind: Expect
at: 16m40s
checks:
- {pods: large-*, running: 0, succeeded: 0}
- {pods: small-33-*, running: 1, boundBy: 16m35s}
---
kind: Expect
at: 20m
checks:
- {pods: large-*, succeeded: 1, boundAfter: 18m10s, boundBy: 18m20s}
- {pods: small-34-*, running: 1, boundAfter: 19m10s, boundBy: 19m30s}
- {commands: evict, count: 0}
