# A gang of three with a minimum of two first loses only its surplus pod.
# The next reclaim needs one more, so both the others go; the gang returns when there is room.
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
metadata: {name: worker, annotations: {sim.tephra/replicas: '3'}}
status: {allocatable: {cpu: 2, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: owner}
spec: {deserved: {cpu: 4}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: guest}
spec: {deserved: {cpu: 1}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: gang}
spec:
  queue: guest
  minAvailable: 2
  tasks:
  - {name: main, replicas: 3, minAvailable: 2, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: first, annotations: {sim.tephra/at: 30s, sim.tephra/runtime: 5m}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: second, annotations: {sim.tephra/at: 2m, sim.tephra/runtime: 3m30s}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 110s
checks:
- {pods: first-*, running: 1, boundBy: 40s}
- {pods: gang-*, running: 2}
- {commands: evict, count: 1}
---
kind: Expect
at: 4m
checks:
- {pods: second-*, running: 1, boundBy: 2m10s}
- {pods: gang-*, running: 0}
- {commands: evict, pods: gang-*, count: 3}
---
kind: Expect
at: 7m
checks:
- {pods: gang-*, running: 3}
- {commands: evict, count: 3}
