# An admitted job that fits on no node does not keep others out of its queue's 6 cores.
# The limit still holds for what really runs: a job that would pass it waits in Pending, with no pods.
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
status: {allocatable: {cpu: 16, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: team}
spec: {capability: {cpu: 6}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: stuck}
spec:
  queue: team
  tasks:
  - {name: main, replicas: 1, template: {spec: {nodeSelector: {kubernetes.io/hostname: absent}, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: first, annotations: {sim.tephra/at: 10s, sim.tephra/runtime: 2m}}
spec:
  queue: team
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: second, annotations: {sim.tephra/at: 20s}}
spec:
  queue: team
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: third, annotations: {sim.tephra/at: 30s}}
spec:
  queue: team
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}}}
---
kind: Expect
at: 1m
checks:
- {job: stuck, phase: Inqueue}
- {pods: stuck-*, pending: 1}
- {pods: first-*, running: 1, boundBy: 15s}
- {job: second, phase: Pending}
- {pods: second-*, total: 0}
- {pods: third-*, running: 1, boundBy: 35s}
---
kind: Expect
at: 3m
checks:
- {pods: second-*, running: 1, boundAfter: 2m10s, boundBy: 2m20s}
- {job: stuck, phase: Inqueue}
- {queue: team, allocated: {cpu: 6}}
