# A job needs three 8-GPU pods at once, and there are two such nodes. Nothing is bound until a third joins.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: drf}, {name: predicates}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu, annotations: {sim.tephra/replicas: "2"}}
status: {allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train, annotations: {sim.tephra/at: 10s}}
spec:
  minAvailable: 3
  tasks:
  - name: worker
    replicas: 3
    template:
      spec:
        containers: [{name: main, image: train, resources: {requests: {cpu: "16", memory: 128Gi, nvidia.com/gpu: "8"}, limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: "8"}}}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, annotations: {sim.tephra/at: 2m}}
status: {allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}}
---
kind: Expect
at: 1m
checks:
- {pods: "train-*", pending: 3, reason: nvidia.com/gpu}
- {commands: bind, count: 0}
---
kind: Expect
at: 3m
checks:
- {pods: "train-*", running: 3, distinctNodes: 3, boundAfter: 2m, boundBy: 2m1s}
