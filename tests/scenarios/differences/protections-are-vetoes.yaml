# The second tier would reclaim all four pods, but a critical pod and one under a spent budget are never taken,
# and one in its cooldown is taken only when that ends.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}, {name: pdb}, {name: cdp}]
    - plugins: [{name: predicates}, {name: capacity}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker, annotations: {sim.tephra/replicas: '4'}}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: owner}
spec: {deserved: {cpu: 16}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: guest}
spec: {deserved: {cpu: 1}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: database}
spec: {minAvailable: 1, selector: {matchLabels: {app: database}}}
---
apiVersion: v1
kind: Pod
metadata: {name: critical, labels: {app: critical}, annotations: {scheduling.volcano.sh/queue-name: guest}}
spec: {schedulerName: volcano, priorityClassName: system-cluster-critical, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: database, labels: {app: database}, annotations: {scheduling.volcano.sh/queue-name: guest}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: cooling, labels: {app: cooling}, annotations: {volcano.sh/cooldown-time: 3m, scheduling.volcano.sh/queue-name: guest}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: ordinary, labels: {app: ordinary}, annotations: {scheduling.volcano.sh/queue-name: guest}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: entitled, annotations: {sim.tephra/at: 30s, sim.tephra/replicas: '4'}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
kind: Expect
at: 2m50s
checks:
- {commands: evict, pods: ordinary, count: 1}
- {commands: evict, count: 1}
- {pods: entitled-*, running: 1}
---
kind: Expect
at: 3m15s
checks:
- {commands: evict, pods: cooling, count: 1}
- {pods: entitled-*, running: 2}
---
kind: Expect
at: 10m
checks:
- {commands: evict, count: 2}
- {pods: critical, running: 1}
- {pods: database, running: 1}
