# KubeRay raises minMember on a running cluster's group, from a head and a worker to a head and three workers.
# The two new workers start together once both fit, ahead of another job that waits, and the running pods are left alone.
apiVersion: v1
kind: Node
metadata: {name: first, annotations: {sim.tephra/replicas: "3"}}
status: {allocatable: {cpu: "4", memory: 16Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: late, annotations: {sim.tephra/at: 2m}}
status: {allocatable: {cpu: "4", memory: 16Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: ray-tune-pg}
spec: {minMember: 2, minResources: {cpu: "8"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: ray-tune-pg, annotations: {sim.tephra/at: 1m}}
spec: {minMember: 4, minResources: {cpu: "16"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-head
  labels: {ray.io/cluster: tune, ray.io/node-type: head}
  annotations: {scheduling.k8s.io/group-name: ray-tune-pg, volcano.sh/task-spec: headgroup}
spec:
  schedulerName: volcano
  containers: [{name: ray, image: ray, resources: {requests: {cpu: "4"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-worker
  labels: {ray.io/cluster: tune, ray.io/node-type: worker}
  annotations: {scheduling.k8s.io/group-name: ray-tune-pg, volcano.sh/task-spec: workers}
spec:
  schedulerName: volcano
  containers: [{name: ray, image: ray, resources: {requests: {cpu: "4"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-more
  labels: {ray.io/cluster: tune, ray.io/node-type: worker}
  annotations: {scheduling.k8s.io/group-name: ray-tune-pg, volcano.sh/task-spec: workers, sim.tephra/at: 1m, sim.tephra/replicas: "2"}
spec:
  schedulerName: volcano
  containers: [{name: ray, image: ray, resources: {requests: {cpu: "4"}}}]
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: rival, annotations: {sim.tephra/at: 30s}}
spec: {minMember: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: rival, annotations: {scheduling.k8s.io/group-name: rival, sim.tephra/at: 30s, sim.tephra/replicas: "2"}}
spec:
  schedulerName: volcano
  containers: [{name: main, image: work, resources: {requests: {cpu: "4"}}}]
---
kind: Expect
at: 90s
checks:
- {pods: "tune-*", running: 2, pending: 2}
- {job: ray-tune-pg, phase: Unknown, reason: cpu}
---
kind: Expect
at: 3m
checks:
- {pods: "tune-*", running: 4}
- {job: ray-tune-pg, phase: Running}
- {pods: "rival-*", running: 0}
- {commands: bind, count: 4}
