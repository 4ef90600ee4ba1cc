# Room is kept only while the job it was freed for exists. When that job is deleted, the next in line gets it at once.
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
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: entitled, annotations: {sim.tephra/at: 30s, sim.tephra/delete-at: 90s}}
spec: {queue: owner, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: entitled, annotations: {sim.tephra/at: 30s, sim.tephra/delete-at: 90s, sim.tephra/replicas: '1', scheduling.k8s.io/group-name: entitled}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}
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
at: 2m
checks:
- {commands: evict, count: 2}
- {pods: rival-*, running: 1, boundAfter: 90s, boundBy: 96s}
- {commands: bind, pods: entitled-*, count: 0}
