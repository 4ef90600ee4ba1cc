# Reclaiming would free the cores for a gang of two, but on one node its host port is held by a pod that cannot be evicted.
# Nothing is evicted, on either node, until that pod is gone.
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
metadata: {name: a}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: b}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: owner}
spec: {deserved: {cpu: 6}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: guest}
spec: {deserved: {cpu: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: proxy, annotations: {sim.tephra/delete-at: 3m}}
spec: {nodeName: a, containers: [{name: main, image: work, resources: {requests: {cpu: 100m}}, ports: [{containerPort: 8080, hostPort: 8080}]}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: borrower, annotations: {sim.tephra/replicas: '2'}}
spec:
  queue: guest
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 3}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: gang, annotations: {sim.tephra/at: 30s}}
spec:
  queue: owner
  tasks:
  - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 3}}, ports: [{containerPort: 8080, hostPort: 8080}]}]}}}
---
kind: Expect
at: 2m55s
checks:
- {pods: borrower-*, running: 2}
- {pods: gang-*, pending: 2}
- {commands: evict, count: 0}
---
kind: Expect
at: 5m
checks:
- {pods: gang-*, running: 2, boundAfter: 3m, boundBy: 3m10s}
- {commands: evict, count: 2}
