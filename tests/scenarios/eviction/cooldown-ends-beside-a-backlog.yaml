# A borrower's cooldown ends while nothing else changes, and a backlog of jobs that can never start waits. The owner of
# the node, whose earlier search for victims failed, gets it then.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data: {volcano-scheduler.conf: 'actions: "enqueue, allocate, reclaim, backfill"

    tiers:

    - plugins: [{name: priority}, {name: gang}, {name: conformance}]

    - plugins: [{name: cdp}, {name: predicates}, {name: capacity}]


    '}
---
apiVersion: v1
kind: Node
metadata: {name: n}
status:
  allocatable: {cpu: '64', memory: 256Gi, nvidia.com/gpu: '4'}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: a}
spec:
  deserved: {nvidia.com/gpu: '0'}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: b}
spec:
  deserved: {nvidia.com/gpu: '4'}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: guest}
spec:
  queue: a
  tasks:
  - name: w
    replicas: 2
    template:
      spec:
        containers:
        - name: main
          image: work
          resources:
            requests: {nvidia.com/gpu: '2'}
            limits: {nvidia.com/gpu: '2'}
      metadata:
        annotations: {volcano.sh/cooldown-time: 3m}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: owner
  annotations: {sim.tephra/at: 1m}
spec:
  queue: b
  tasks:
  - name: w
    replicas: 1
    template:
      spec:
        containers:
        - name: main
          image: work
          resources:
            requests: {nvidia.com/gpu: '4'}
            limits: {nvidia.com/gpu: '4'}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: stuck
  annotations: {sim.tephra/replicas: '22'}
spec:
  queue: b
  tasks:
  - name: w
    replicas: 1
    template:
      spec:
        nodeSelector: {pool: gone-$(i)}
        containers:
        - name: main
          image: work
          resources:
            requests: {memory: 1$(i)Mi}
            limits: {memory: 1$(i)Mi}
---
kind: Expect
at: 170s
checks:
- {commands: evict, count: 0}
---
kind: Expect
at: 4m
checks:
- {pods: owner-*, running: 1, boundBy: 185s}
