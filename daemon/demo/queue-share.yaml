# A queue limited to 4 cores runs one 3-core job. Its share is 3/4, not 1.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "allocate, preempt, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf, enablePreemptable: false}, {name: predicates}, {name: proportion}, {name: nodeorder}, {name: binpack}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: "8", memory: 16Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: queue-a}
spec:
  capability: {cpu: "4", memory: 2Gi}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: web}
spec:
  queue: queue-a
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {cpu: "3", memory: 1Gi}, limits: {cpu: "3", memory: 1Gi}}}]
---
kind: Expect
at: 10s
checks:
- {pods: "web-*", running: 1}
- {queue: queue-a, share: 0.75, allocated: {cpu: 3}}
