# An offline queue has borrowed all 16 GPUs of its parent. A 1-GPU online job reclaims one 8-GPU job.
# The 7 GPUs left over go to the two waiting 2-GPU jobs, and the evicted job returns when they all end.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill, reclaim"
    tiers:
    - plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
    - plugins:
      - {name: drf, enablePreemptable: false}
      - name: predicates
      - name: nodeorder
      - name: binpack
        arguments:
          binpack.weight: 100
          binpack.resources: nvidia.com/gpu
          binpack.resources.nvidia.com/gpu: 98
      - {name: capacity, enableHierarchy: true}
---
apiVersion: v1
kind: Node
metadata: {name: a100, annotations: {sim.tephra/replicas: "2"}}
status: {allocatable: {cpu: 122500m, memory: 1975Gi, nvidia.com/gpu: "8"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: gpus}
spec:
  parent: root
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: lab}
spec:
  parent: gpus
  capability: {nvidia.com/gpu: "16", cpu: 245, memory: 3950Gi}
  deserved: {nvidia.com/gpu: "16", cpu: 245, memory: 3950Gi}
  guarantee: {resource: {nvidia.com/gpu: "16", cpu: 245, memory: 3950Gi}}
  reclaimable: false
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: online}
spec:
  parent: lab
  deserved: {nvidia.com/gpu: 16, cpu: 243, memory: 3900Gi}
  reclaimable: false
  priority: 100
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: offline}
spec:
  parent: lab
  deserved: {nvidia.com/gpu: "0", cpu: 1, memory: 1Gi}
  reclaimable: true
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: big, annotations: {sim.tephra/replicas: "2"}}
spec:
  queue: offline
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "8", cpu: "115", memory: 1750Gi}, limits: {nvidia.com/gpu: "8", cpu: "115", memory: 1750Gi}}}]
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: small, annotations: {sim.tephra/at: "10s", sim.tephra/runtime: "5m", sim.tephra/replicas: "2"}}
spec:
  queue: offline
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "2", cpu: "30", memory: 400Gi}, limits: {nvidia.com/gpu: "2", cpu: "30", memory: 400Gi}}}]
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: serve, annotations: {sim.tephra/at: "30s", sim.tephra/runtime: "5m"}}
spec:
  queue: online
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "1", cpu: "15", memory: 200Gi}, limits: {nvidia.com/gpu: "1", cpu: "15", memory: 200Gi}}}]
---
kind: Expect
at: 25s
checks:
- {pods: "big-*", running: 2}
- {job: "small-*", phase: Pending}
- {pods: "small-*", total: 0}
---
kind: Expect
at: 2m
checks:
- {pods: "serve-*", running: 1, boundBy: 40s}
- {pods: "small-*", running: 2, boundBy: 45s}
- {pods: "big-*", running: 1}
- {commands: evict, count: 1}
- {queue: lab, allocated: {nvidia.com/gpu: 13}}
---
kind: Expect
at: 8m
checks:
- {pods: "big-*", running: 2}
- {commands: evict, count: 1}
