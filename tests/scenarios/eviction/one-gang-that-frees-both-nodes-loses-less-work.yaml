# A job needs two nodes. Two single pods have each lost less than a gang of two would, but more together. The gang goes.
# A backlog of jobs that can never start waits beside them.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data: {volcano-scheduler.conf: 'actions: "enqueue, allocate, reclaim, backfill"

    tiers:

    - plugins: [{name: priority}, {name: gang}, {name: conformance}]

    - plugins: [{name: predicates}, {name: capacity}, {name: nodeorder}]


    '}
---
apiVersion: v1
kind: Node
metadata:
  name: n
  annotations: {sim.tephra/replicas: '4'}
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
  deserved: {nvidia.com/gpu: '16'}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: one
  annotations: {sim.tephra/replicas: '2'}
spec:
  queue: a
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
  name: pair
  annotations: {sim.tephra/at: 8m}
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
            requests: {nvidia.com/gpu: '4'}
            limits: {nvidia.com/gpu: '4'}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: owner
  annotations: {sim.tephra/at: 20m}
spec:
  queue: b
  tasks:
  - name: w
    replicas: 2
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
at: 23m
checks:
- {pods: owner-*, running: 2}
- {commands: evict, count: 0, pods: one-*}
- {commands: evict, count: 2}
