# A cycle, a missing parent, a non-leaf queue, an unknown queue and a missing group each stop one job, which says why.
# A healthy queue runs on, and a job starts as soon as its queue is repaired.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity, enableHierarchy: true}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 16, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: good}
spec: {parent: root}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: loop-a}
spec: {parent: loop-b}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: loop-b}
spec: {parent: loop-a}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: lost-child}
spec: {parent: lost-parent}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: lost-parent, annotations: {sim.tephra/at: 2m}}
spec: {parent: root}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: branch}
spec: {parent: root}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: branch-tip, annotations: {sim.tephra/at: 5s}}
spec: {parent: branch}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: one}
spec: {queue: loop-a, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: one, annotations: {sim.tephra/replicas: '1', scheduling.k8s.io/group-name: one}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: two}
spec: {queue: lost-child, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: two, annotations: {sim.tephra/replicas: '1', scheduling.k8s.io/group-name: two}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: three}
spec: {queue: branch, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: three-0, annotations: {sim.tephra/at: 10s, scheduling.k8s.io/group-name: three}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: four}
spec: {queue: unheard-of, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: four, annotations: {sim.tephra/replicas: '1', scheduling.k8s.io/group-name: four}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: five, annotations: {scheduling.k8s.io/group-name: absent}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: healthy, annotations: {sim.tephra/at: 20s}}
spec:
  queue: good
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
kind: Expect
at: 1m
checks:
- {pods: healthy-*, running: 1, boundBy: 25s}
- {commands: bind, count: 1}
- {job: one, reason: loop-}
- {job: two, reason: lost-}
- {job: three, reason: branch}
- {pods: four-0, pending: 1, reason: queue}
- {pods: five, pending: 1, reason: group}
---
kind: Expect
at: 3m
checks:
- {pods: two-0, running: 1, boundAfter: 2m, boundBy: 2m5s}
- {commands: bind, count: 2}
