# Volcano's webhook would refuse this queue. It is applied anyway, and shares the node equally with one of weight 1.
apiVersion: v1
kind: Node
metadata: {name: node}
status: {allocatable: {cpu: 4, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: negative}
spec: {weight: -1}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: negative}
spec:
  queue: negative
  minAvailable: 1
  tasks:
  - {name: w, replicas: 4, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: default}
spec:
  queue: default
  minAvailable: 1
  tasks:
  - {name: w, replicas: 4, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}
---
kind: Expect
at: 10s
checks:
- {pods: "negative-*", running: 2}
- {pods: "default-*", running: 2}
