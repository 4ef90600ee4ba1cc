# The state just after a reclaim: the evicted 8-GPU job is Inqueue and cannot be placed, and 7 GPUs are idle.
# Its admission must not keep the 2-GPU jobs out.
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
        arguments: {predicate.CacheEnable: true, predicate.ProportionalEnable: true, predicate.resources: nvidia.com/gpu}
      - name: nodeorder
      - name: binpack
        arguments:
          binpack.weight: 100
          binpack.resources: nvidia.com/gpu
          binpack.resources.nvidia.com/gpu: 98  # 权重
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
metadata: {name: big}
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
metadata: {name: serve}
spec:
  queue: online
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "1", cpu: "15", memory: 200Gi}, limits: {nvidia.com/gpu: "1", cpu: "15", memory: 200Gi}}}]
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: evicted, annotations: {sim.tephra/at: 10s}}
spec: {queue: offline, minMember: 1, minResources: {nvidia.com/gpu: "8", cpu: "115", memory: 1750Gi}}
status: {phase: Inqueue}
---
apiVersion: v1
kind: Pod
metadata: {name: evicted-0, annotations: {sim.tephra/at: 10s, scheduling.k8s.io/group-name: evicted}}
spec:
  schedulerName: volcano
  containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "8", cpu: "115", memory: 1750Gi}, limits: {nvidia.com/gpu: "8", cpu: "115", memory: 1750Gi}}}]
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: small, annotations: {sim.tephra/at: "20s", sim.tephra/replicas: "4"}}
spec:
  queue: offline
  tasks:
  - name: main
    replicas: 1
    template:
      spec:
        containers: [{name: main, image: work, resources: {requests: {nvidia.com/gpu: "2", cpu: "30", memory: 400Gi}, limits: {nvidia.com/gpu: "2", cpu: "30", memory: 400Gi}}}]
---
kind: Expect
at: 1m
checks:
- {pods: "small-*", running: 3}
- {job: evicted, phase: Inqueue}
- {pods: evicted-0, pending: 1}
- {commands: evict, count: 0}
- {queue: lab, allocated: {nvidia.com/gpu: 15}}
