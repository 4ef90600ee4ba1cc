# The worked example of shares in docs/queues.md.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: main}, status: {allocatable: {cpu: 32}}}
- apiVersion: v1
  kind: Node
  metadata: {name: tainted}
  spec: {taints: [{key: dedicated, effect: NoSchedule}]}
  status: {allocatable: {cpu: 8}}
- apiVersion: v1
  kind: Pod
  metadata: {name: other}
  spec: {nodeName: main, containers: [{name: main, image: web, resources: {requests: {cpu: 2}}}]}
- {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: ads}, spec: {weight: 1}}
- {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: search}, spec: {weight: 1}}
- {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: vision}, spec: {weight: 3}}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: ads}
  spec:
    queue: ads
    minAvailable: 1
    tasks:
    - {name: main, replicas: 3, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: search}
  spec:
    queue: search
    minAvailable: 1
    tasks:
    - {name: main, replicas: 20, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}]}}}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: vision}
  spec:
    queue: vision
    minAvailable: 1
    tasks:
    - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: work, resources: {requests: {cpu: 17}}}]}}}
---
kind: Expect
at: 1m
checks:
- {queue: ads, deserved: {cpu: 3}, allocated: {cpu: 3}, share: 0.5}
- {queue: search, deserved: {cpu: 6.75}, allocated: {cpu: 10}, share: 1.48}
- {queue: vision, deserved: {cpu: 20.25}, allocated: {cpu: 17}, share: 0.84}
