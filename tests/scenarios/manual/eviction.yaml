# The worked example in docs/eviction.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim"
    tiers:
    - plugins: [{name: priority}, {name: gang}]
    - plugins: [{name: predicates}, {name: capacity}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu, annotations: {sim.tephra/replicas: "2"}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec: {deserved: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: speech}
spec: {deserved: {nvidia.com/gpu: 8}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: large, annotations: {sim.tephra/at: 0s}}
spec:
  queue: vision
  tasks:
  - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 4}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: older, annotations: {sim.tephra/at: 10m}}
spec:
  queue: vision
  tasks:
  - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: newer, annotations: {sim.tephra/at: 50m}}
spec:
  queue: vision
  tasks:
  - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 2}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: transcribe, annotations: {sim.tephra/at: 1h}}
spec:
  queue: speech
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 4}}}]}}}
---
kind: Expect
at: 61m
checks:
- {commands: evict, count: 2}
- {commands: evict, pods: "newer-*", count: 2}
- {pods: "transcribe-*", running: 1}
