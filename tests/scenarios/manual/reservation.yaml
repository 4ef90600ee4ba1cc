# The worked example in docs/reservations.md. Its "now" is 5h15m.
apiVersion: v1
kind: Node
metadata: {name: gpu, annotations: {sim.tephra/replicas: "4"}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train-4, annotations: {sim.tephra/at: 0s, sim.tephra/runtime: 2h}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train-5, annotations: {sim.tephra/at: 0s, sim.tephra/runtime: 3h}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train-6, annotations: {sim.tephra/at: 0s, sim.tephra/runtime: 4h30m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: test-4, annotations: {sim.tephra/at: 0s, sim.tephra/runtime: 5m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: test, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: test-5, annotations: {sim.tephra/at: 10m, sim.tephra/runtime: 10m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: test, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: test-6, annotations: {sim.tephra/at: 30m, sim.tephra/runtime: 20m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: test, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pair, annotations: {sim.tephra/at: 4h45m, sim.tephra/runtime: 1h30m, tephra.sh/expected-runtime: 1h30m}}
spec:
  tasks:
  - {name: main, replicas: 2, template: {spec: {containers: [{name: main, image: pair, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: long, annotations: {sim.tephra/at: 4h45m, sim.tephra/runtime: 9h30m, tephra.sh/expected-runtime: 9h30m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: long, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: big, annotations: {sim.tephra/at: 5h, sim.tephra/runtime: 2h}}
spec:
  tasks:
  - {name: main, replicas: 3, template: {spec: {containers: [{name: main, image: big, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train-7, annotations: {sim.tephra/at: 5h16m, sim.tephra/runtime: 3h}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: train, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: test-7, annotations: {sim.tephra/at: 5h17m, sim.tephra/runtime: 10m}}
spec:
  tasks:
  - {name: main, replicas: 1, template: {spec: {containers: [{name: main, image: test, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
kind: Expect
at: 5h20m
checks:
- {pods: "test-7-*", running: 1, boundBy: 5h17m}
- {pods: "train-7-*", running: 0}
- {pods: "big-*", running: 0}
---
kind: Expect
at: 6h16m
checks:
- {pods: "big-*", running: 3, boundAfter: 6h15m}
- {pods: "train-7-*", running: 0}
