# A driver's executors get their nodes, which puts their queue far over its share. They cannot be reclaimed until they run.
# Reclaim waits for that, and leaves the driver. A backlog of jobs that can never start waits beside them.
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
  annotations: {sim.tephra/replicas: '2'}
status:
  allocatable: {cpu: '4', memory: 256Gi}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: a}
spec:
  deserved: {cpu: '2'}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: b}
spec:
  deserved: {cpu: '6'}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: app}
spec:
  minMember: 1
  queue: a
  minResources: {cpu: '7'}
---
apiVersion: v1
kind: Pod
metadata:
  name: app-driver
  annotations: {scheduling.k8s.io/group-name: app}
spec:
  schedulerName: volcano
  containers:
  - name: main
    image: work
    resources:
      requests: {cpu: '1'}
      limits: {cpu: '1'}
---
apiVersion: v1
kind: Pod
metadata:
  name: app-exec
  annotations: {scheduling.k8s.io/group-name: app, sim.tephra/replicas: '6', sim.tephra/at: 40s}
spec:
  schedulerName: volcano
  containers:
  - name: main
    image: work
    resources:
      requests: {cpu: '1'}
      limits: {cpu: '1'}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: owner
  annotations: {sim.tephra/at: 5s, sim.tephra/replicas: '8'}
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
            requests: {cpu: '1'}
            limits: {cpu: '1'}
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
at: 2m
checks:
- {pods: app-driver, running: 1}
- {pods: owner-*, running: 6}
- {commands: evict, count: 5, pods: app-exec-*}
