# Weights of 1.5 and 1 divide ten cores into six and four.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate"
    tiers:
    - plugins: [{name: gang}, {name: drf, enableHierarchy: true}, {name: predicates}]
---
apiVersion: v1
kind: Node
metadata: {name: node}
status: {allocatable: {cpu: 10, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: a, annotations: {volcano.sh/hierarchy: root/a, volcano.sh/hierarchy-weights: 1/1.5}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: a}
spec:
  queue: a
  minAvailable: 1
  tasks:
  - {name: w, replicas: 10, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: b, annotations: {volcano.sh/hierarchy: root/b, volcano.sh/hierarchy-weights: 1/1}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: b}
spec:
  queue: b
  minAvailable: 1
  tasks:
  - {name: w, replicas: 10, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}
---
kind: Expect
at: 10s
checks:
- {pods: "a-*", running: 6}
- {pods: "b-*", running: 4}
