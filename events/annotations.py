"""The annotations that may enter the log. All others are dropped: some hold a pod's whole environment."""

GROUP_NAME = "scheduling.k8s.io/group-name"
"""The pod's PodGroup."""
ROLE = "volcano.sh/task-spec"
"""The pod's role in its job, such as `worker`."""
TASK_PRIORITY = "volcano.sh/task-priority"
"""Orders the pods of one job, in place of their priority class."""
PREEMPTABLE = "volcano.sh/preemptable"
"""`false` protects from eviction. `true` also opts in to the nodes that `tdm` lends."""
COOLDOWN = "volcano.sh/cooldown-time"
"""For how long after its start `cdp` protects the pod."""
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
"""`*` opts in to the nodes that `tdm` lends."""
EXPECTED_RUNTIME = "tephra.sh/expected-runtime"
"""The declared run time, such as `2h`. It is not enforced."""
STRATEGY_TYPE = "volcano.sh/resource-strategy-scoring-type"
"""`MostAllocated` or `LeastAllocated`, in place of the setting of `resource-strategy-fit`."""
STRATEGY_WEIGHT = "volcano.sh/resource-strategy-weight"
"""The weights for that, as a JSON object by resource."""
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""`true` opts in to the scheduling gate of this name, which stays until the pod's queue can hold it."""

MIN_AVAILABLE = "volcano.sh/jdb-min-available"
"""How many of the job's pods `tdm` leaves running in each period."""
MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"
"""How many it may evict in each period."""
SLA_WAIT = "volcano.sh/sla-waiting-time"
"""How long the job may wait, in place of the argument of `sla`."""
SLA_WAIT_BARE = "sla-waiting-time"
"""The same."""
ROLE_AFFINITY = "volcano.sh/task-topology-affinity"
"""Roles that `task-topology` draws onto one node, such as `ps,worker;chief`."""
ROLE_ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
"""Roles that it keeps apart."""
ROLE_ORDER = "volcano.sh/task-topology-task-order"
"""The order in which it takes the roles."""

HIERARCHY = "volcano.sh/hierarchy"
"""The queue's path for hierarchical `drf`, such as `root/lab/vision`."""
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
"""The weights along that path, such as `1/2/1`."""
NODEGROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"
"""The most that the queue may hold in each node group, as JSON."""
MIN_RUNTIME = "tephra.sh/min-runtime"
"""How long a job of the queue runs before its minimum may be evicted."""
BUDGET = "tephra.sh/budget"
"""Resource-hours for a period, such as `nvidia.com/gpu=2000 per month`."""

MAINTENANCE = "tephra.sh/maintenance"
"""A window in which the node takes no pods, as `START/END` in RFC 3339."""

CARD_REGISTER = "volcano.sh/node-vgpu-register"
"""The node's shared cards. The vGPU device plugin writes it."""
CARD_LOCK = "hamivgpu"
"""The device plugin's node lock."""
CARDS_ASSIGNED = "volcano.sh/vgpu-ids-new"
"""The slices of cards that the pod has. Tephra writes it."""
CARD_MODE = "volcano.sh/vgpu-mode"
"""The sharing mode that the pod needs."""
CARD_GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
"""`spread` shares no card with another pod of the PodGroup."""
USE_CARD_TYPES = "nvidia.com/use-gputype"
"""The card's type must contain one of these words, in any letter case."""
AVOID_CARD_TYPES = "nvidia.com/nouse-gputype"
"""It must contain none of these. Ignored beside `use-gputype`."""
USE_CARDS = "volcano.sh/vgpu-use-gpuuuid"
"""The UUIDs of the cards to choose from."""
AVOID_CARDS = "volcano.sh/vgpu-nouse-gpuuuid"
"""The UUIDs of the cards to avoid."""

KEPT: dict[str, frozenset[str]] = {
    "pod": frozenset(
        {
            TASK_PRIORITY,
            PREEMPTABLE,
            COOLDOWN,
            REVOCABLE_ZONE,
            EXPECTED_RUNTIME,
            STRATEGY_TYPE,
            STRATEGY_WEIGHT,
            QUEUE_GATE,
            CARDS_ASSIGNED,
            CARD_MODE,
            CARD_GROUP_POLICY,
            USE_CARD_TYPES,
            AVOID_CARD_TYPES,
            USE_CARDS,
            AVOID_CARDS,
        }
    ),
    "group": frozenset(
        {
            PREEMPTABLE,
            REVOCABLE_ZONE,
            EXPECTED_RUNTIME,
            MIN_AVAILABLE,
            MAX_UNAVAILABLE,
            SLA_WAIT,
            SLA_WAIT_BARE,
            ROLE_AFFINITY,
            ROLE_ANTI_AFFINITY,
            ROLE_ORDER,
        }
    ),
    "queue": frozenset({HIERARCHY, HIERARCHY_WEIGHTS, MIN_RUNTIME, NODEGROUP_LIMITS, BUDGET}),
    "node": frozenset({MAINTENANCE, CARD_REGISTER, CARD_LOCK}),
}
"""By kind. A pod's group and role are fields of their own."""
