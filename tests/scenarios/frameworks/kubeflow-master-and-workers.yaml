# Kubeflow's operator makes a group for a master and three workers, and their pods one by one.
# None starts until all four exist and fit. When a queue takes back one GPU, the gang goes whole, not one worker of it.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, reclaim, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu, annotations: {sim.tephra/replicas: "2"}}
status: {allocatable: {cpu: "32", memory: 128Gi, nvidia.com/gpu: "2"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {deserved: {nvidia.com/gpu: "2"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: serving}
spec: {deserved: {nvidia.com/gpu: "2"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: resnet
  ownerReferences: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: resnet, uid: resnet-1, controller: true}]
spec: {queue: research, minMember: 4, minResources: {cpu: "16", nvidia.com/gpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: resnet-master-0
  labels: {training.kubeflow.org/job-name: resnet, training.kubeflow.org/job-role: master}
  annotations: {scheduling.k8s.io/group-name: resnet, volcano.sh/task-spec: master, sim.tephra/at: 1s}
spec:
  schedulerName: volcano
  containers: [{name: pytorch, image: train, resources: {limits: {cpu: "4", nvidia.com/gpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: resnet-worker
  labels: {training.kubeflow.org/job-name: resnet, training.kubeflow.org/replica-index: "$(i)"}
  annotations:
    scheduling.k8s.io/group-name: resnet
    volcano.sh/task-spec: worker
    sim.tephra/at: 2s
    sim.tephra/replicas: "3"
    sim.tephra/every: 2s
spec:
  schedulerName: volcano
  initContainers: [{name: init-pytorch, image: alpine, resources: {requests: {cpu: 50m, memory: 10Mi}}}]
  containers: [{name: pytorch, image: train, resources: {limits: {cpu: "4", nvidia.com/gpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: model-server, annotations: {scheduling.volcano.sh/queue-name: serving, sim.tephra/at: 1m}}
spec:
  schedulerName: volcano
  containers: [{name: serve, image: serve, resources: {limits: {nvidia.com/gpu: "1"}}}]
---
kind: Expect
at: 5s
checks:
- {pods: "resnet-*", pending: 3, running: 0}
- {job: resnet, phase: Inqueue}
---
kind: Expect
at: 10s
checks:
- {pods: "resnet-*", running: 4, boundAfter: 6s}
---
kind: Expect
at: 2m
checks:
- {pods: model-server, running: 1}
- {commands: evict, pods: "resnet-*", count: 4}
- {job: resnet, reason: reclaim for queue serving}
