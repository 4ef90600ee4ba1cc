# One child holds all 8 cores of its parent while the node has plenty. Its sibling gets its deserved 4 by reclaiming.
# A further job, beyond what that sibling deserves, is not admitted.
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
status: {allocatable: {cpu: 32, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: org}
spec: {parent: root, capability: {cpu: 8}, deserved: {cpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: owner}
spec: {parent: org, deserved: {cpu: 4}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: guest}
spec: {parent: org, deserved: {cpu: 4}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: borrower, annotations: {sim.tephra/replicas: '4'}}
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
metadata: {name: extra, annotations: {sim.tephra/at: 2m}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 25s
checks:
- {pods: borrower-*, running: 4}
---
kind: Expect
at: 5m
checks:
- {pods: entitled-*, running: 1, boundBy: 40s}
- {pods: borrower-*, running: 2}
- {commands: evict, count: 2}
- {job: extra, phase: Pending}
- {pods: extra-*, total: 0}
- {queue: org, allocated: {cpu: 8}}
