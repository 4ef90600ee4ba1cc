# One victim stops in 5 s and the other takes 2 minutes. The first one's room stays empty for the job it was freed for:
# neither the returning victim nor a job of a queue that ranks first takes it.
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
status: {allocatable: {cpu: 4, memory: 64Gi}}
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
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: favoured}
spec: {priority: 100, deserved: {cpu: 1}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: quick, annotations: {sim.tephra/stop-time: 5s}}
spec:
  queue: guest
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: slow, annotations: {sim.tephra/stop-time: 2m}}
spec:
  queue: guest
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: entitled, annotations: {sim.tephra/at: 30s}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: rival, annotations: {sim.tephra/at: 1m}}
spec:
  queue: favoured
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 2m20s
checks:
- {commands: evict, count: 2}
- {pods: quick-*, running: 0}
- {pods: slow-*, running: 1}
- {pods: rival-*, running: 0}
- {pods: entitled-*, pending: 1}
---
kind: Expect
at: 4m
checks:
- {pods: entitled-*, running: 1, boundAfter: 2m30s, boundBy: 2m40s}
- {commands: evict, count: 2}
- {commands: bind, count: 3}
