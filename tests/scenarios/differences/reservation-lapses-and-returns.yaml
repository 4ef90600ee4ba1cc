# A reservation made at 2m10s gains nothing for 5 minutes and lapses, so the job it held back starts.
# Two minutes later it is made again, holds back the next job, and this time succeeds.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    configurations: [{name: allocate, arguments: {reserve-after: 2m, reserve-for: 5m}}]
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 8, memory: 64Gi}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: current, annotations: {sim.tephra/runtime: 12m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: large, annotations: {sim.tephra/at: 10s}}
spec: {queue: default, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: large, annotations: {sim.tephra/at: 10s, sim.tephra/replicas: '1', scheduling.k8s.io/group-name: large}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 8}}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: early, annotations: {sim.tephra/at: 3m, sim.tephra/runtime: 30s}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: late, annotations: {sim.tephra/at: 10m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 8m30s
checks:
- {pods: early-*, succeeded: 1, boundAfter: 7m5s, boundBy: 7m20s}
- {pods: large-*, pending: 1}
---
kind: Expect
at: 13m
checks:
- {pods: large-*, running: 1, boundAfter: 12m, boundBy: 12m10s}
- {pods: late-*, running: 0}
- {commands: bind, pods: late-*, count: 0}
