# Spark makes one group of minMember 1 whose minResources cover the driver and the executors that the driver asks for later.
# While only the driver runs, that promise keeps a second application out of the queue, so the executors find their room.
apiVersion: v1
kind: Node
metadata: {name: worker, annotations: {sim.tephra/replicas: "4"}}
status: {allocatable: {cpu: "8", memory: 32Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: etl}
spec: {capability: {cpu: "12"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: app, annotations: {sim.tephra/replicas: "2", sim.tephra/every: 5s}}
spec: {queue: etl, minMember: 1, minResources: {cpu: "9", memory: 18Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels: {spark-role: driver, spark-app-selector: "app-$(i)"}
  annotations: {scheduling.k8s.io/group-name: "app-$(i)", sim.tephra/replicas: "2", sim.tephra/every: 5s, sim.tephra/runtime: 10m}
spec:
  schedulerName: volcano
  containers: [{name: spark-kubernetes-driver, image: spark, resources: {requests: {cpu: "1", memory: 2Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: exec
  labels: {spark-role: executor, spark-app-selector: app-0}
  annotations: {scheduling.k8s.io/group-name: app-0, sim.tephra/at: 3m, sim.tephra/replicas: "4", sim.tephra/runtime: 6m}
spec:
  schedulerName: volcano
  containers: [{name: spark-kubernetes-executor, image: spark, resources: {requests: {cpu: "2", memory: 4Gi}}}]
---
kind: Expect
at: 170s
checks:
- {pods: driver-0, running: 1}
- {job: app-1, phase: Pending, reason: etl}
---
kind: Expect
at: 4m
checks:
- {pods: "exec-*", running: 4, boundBy: 181s}
- {pods: driver-1, pending: 1}
---
kind: Expect
at: 11m
checks:
- {job: app-0, phase: Completed}
- {pods: driver-1, running: 1, boundAfter: 10m}
