"""The annotations that may enter the log. All others are dropped: some hold a pod's whole environment."""

GROUP_NAME = "scheduling.k8s.io/group-name"
ROLE = "volcano.sh/task-spec"
TASK_PRIORITY = "volcano.sh/task-priority"
PREEMPTABLE = "volcano.sh/preemptable"
COOLDOWN = "volcano.sh/cooldown-time"
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
EXPECTED_RUNTIME = "tephra.sh/expected-runtime"
STRATEGY_TYPE = "volcano.sh/resource-strategy-scoring-type"
STRATEGY_WEIGHT = "volcano.sh/resource-strategy-weight"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""The annotation by which a pod opts in, and also the name of the scheduling gate."""

MIN_AVAILABLE = "volcano.sh/jdb-min-available"
MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"
SLA_WAIT = "volcano.sh/sla-waiting-time"
SLA_WAIT_BARE = "sla-waiting-time"
ROLE_AFFINITY = "volcano.sh/task-topology-affinity"
ROLE_ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
ROLE_ORDER = "volcano.sh/task-topology-task-order"

HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
NODEGROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"
MIN_RUNTIME = "tephra.sh/min-runtime"
BUDGET = "tephra.sh/budget"

MAINTENANCE = "tephra.sh/maintenance"

CARD_REGISTER = "volcano.sh/node-vgpu-register"
CARD_LOCK = "hamivgpu"
CARDS_ASSIGNED = "volcano.sh/vgpu-ids-new"
CARD_MODE = "volcano.sh/vgpu-mode"
CARD_GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
USE_CARD_TYPES = "nvidia.com/use-gputype"
AVOID_CARD_TYPES = "nvidia.com/nouse-gputype"
USE_CARDS = "volcano.sh/vgpu-use-gpuuuid"
AVOID_CARDS = "volcano.sh/vgpu-nouse-gpuuuid"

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
