# A reserved job can start at 10 minutes, when the running job is declared to end.
# Jobs declared to end before then may use its room meanwhile; a longer one and one that declares nothing may not.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    configurations: [{name: allocate, arguments: {reserve-after: 1m}}]
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 8, memory: 64Gi}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: current, annotations: {sim.tephra/runtime: 10m, tephra.sh/expected-runtime: 10m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 4}}}]}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: large, annotations: {sim.tephra/at: 10s}}
spec: {queue: default, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: large, annotations: {sim.tephra/at: 10s, sim.tephra/replicas: '1', sim.tephra/runtime: 1m, scheduling.k8s.io/group-name: large}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 8}}}]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: overlong, annotations: {sim.tephra/at: 2m, sim.tephra/runtime: 20m, tephra.sh/expected-runtime: 20m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: silent, annotations: {sim.tephra/at: 2m, sim.tephra/runtime: 2m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: short, annotations: {sim.tephra/at: 2m10s, sim.tephra/runtime: 3m, tephra.sh/expected-runtime: 3m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: deadline, annotations: {sim.tephra/at: 2m10s, sim.tephra/runtime: 150s}}
spec: {schedulerName: volcano, activeDeadlineSeconds: 200, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
kind: Expect
at: 3m
checks:
- {pods: short-*, running: 1, boundBy: 2m15s}
- {pods: deadline, running: 1, boundBy: 2m15s}
- {pods: overlong-*, running: 0}
- {pods: silent-*, running: 0}
---
kind: Expect
at: 12m
checks:
- {pods: large-*, succeeded: 1, boundAfter: 10m, boundBy: 10m10s}
- {pods: overlong-*, running: 1, boundAfter: 11m}
- {pods: silent-*, running: 1, boundAfter: 11m}
