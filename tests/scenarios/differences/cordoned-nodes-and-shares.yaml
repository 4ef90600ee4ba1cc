# The total is 16 cores: 14 on the live node, 2 in use on a cordoned one, none on a NotReady one.
# A queue that is entitled to half of that and asks for only 2 has a share of 1/4.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
---
apiVersion: v1
kind: Node
metadata: {name: cordoned}
spec: {unschedulable: true}
status: {allocatable: {cpu: 8, memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: down}
spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}
status: {allocatable: {cpu: 8, memory: 64Gi}, conditions: [{type: Ready, status: 'False'}]}
---
apiVersion: v1
kind: Node
metadata: {name: live, annotations: {sim.tephra/at: 10s}}
status: {allocatable: {cpu: 14, memory: 64Gi}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: left}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: right}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: modest}
spec: {weight: 2}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: left}
spec: {queue: left, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: left, annotations: {sim.tephra/replicas: '10', scheduling.k8s.io/group-name: left}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: resident, annotations: {scheduling.k8s.io/group-name: left}}
spec: {schedulerName: volcano, nodeName: cordoned, containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: right}
spec: {queue: right, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: right, annotations: {sim.tephra/replicas: '10', scheduling.k8s.io/group-name: right}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: modest}
spec: {queue: modest, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: modest, annotations: {sim.tephra/replicas: '1', scheduling.k8s.io/group-name: modest}}
spec: {schedulerName: volcano, containers: [{name: main, image: work, resources: {requests: {cpu: 2}}}]}
---
kind: Expect
at: 1m
checks:
- {queue: left, deserved: {cpu: 7}, allocated: {cpu: 7}, share: 1}
- {queue: right, deserved: {cpu: 7}, allocated: {cpu: 7}, share: 1}
- {queue: modest, deserved: {cpu: 2}, allocated: {cpu: 2}, share: 0.25}
- {pods: left-*, running: 5, nodes: [live]}
- {pods: right-*, running: 7, nodes: [live]}
