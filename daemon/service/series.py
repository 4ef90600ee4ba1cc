"""Every metric that the daemon exports, with its labels and its meaning. The manual's reference is made from this."""

from typing import Literal, NamedTuple

SLOW_SESSION_SECONDS = 1.0
"""A longer session is counted as slow: every new pod waits for it to end."""


class Series(NamedTuple):
    text: str
    labels: tuple[str, ...] = ()
    kind: Literal["gauge", "counter", "histogram", "unknown"] = "gauge"
    """Volcano's counters whose names do not end in `_total` are `unknown`, since Prometheus's client would add that."""


def _counter(text: str, *labels: str) -> Series:
    return Series(text, labels, "counter")


def _histogram(text: str, *labels: str) -> Series:
    return Series(text, labels, "histogram")


OWN = {
    "tephra_info": Series("The engine's version and this replica's role", ("engine", "role")),
    "tephra_leader": Series("Whether this replica schedules"),
    "tephra_ready": Series("Whether /readyz answers 200"),
    "tephra_paused": Series("Whether the configuration pauses scheduling"),
    "tephra_config_valid": Series("Whether the configuration file is the one in force"),
    "tephra_log_up": Series("Whether the log takes appends"),
    "tephra_log_on_fallback": Series("Whether the fallback log is in use"),
    "tephra_log_position": Series("The last position stored or read"),
    "tephra_log_epoch": Series("Rises when history is lost"),
    "tephra_log_size_bytes": Series("The size of the leader's log"),
    "tephra_log_retention_up": Series("Whether the store drops history when asked"),
    "tephra_log_lag_messages": Series("Messages that a leader has yet to store, or a standby to read"),
    "tephra_log_lag_seconds": Series("How long it has made no headway with those"),
    "tephra_queue_oldest_wait_seconds": Series("The longest wait in the queue", ("queue_name",)),
    "tephra_pending_pods": Series("Pods that wait for a node"),
    "tephra_reserved_idle_resources": Series(
        "Free resources that are reserved or nominated for waiting jobs, in cores, bytes or units", ("resource",)
    ),
    "tephra_nodes_measured": Series("Nodes whose load the usage plugin knows"),
    "tephra_objects_set_aside": Series("Objects that could not be read"),
    "tephra_commands_total": _counter("Commands decided", "type"),
    "tephra_commands_refused_total": _counter("Commands that the cluster refused", "type"),
    "tephra_commands_open": Series("Commands without an outcome"),
    "tephra_volume_reverts_total": _counter("Nodes that were held for a volume and given up", "cause"),
    "tephra_session_failures_total": _counter("Sessions that raised an error"),
    "tephra_slow_sessions_total": _counter(f"Sessions of over {SLOW_SESSION_SECONDS:g} s, for which new pods wait"),
    "tephra_clock_steps_total": _counter("Steps of the clock, forward or back"),
    "tephra_clock_skew_seconds": Series("This machine's time less the cluster's"),
    "tephra_clock_offset_seconds": Series("The log's time less the cluster's"),
    "tephra_watch_up": Series("Whether the kind is being watched", ("kind",)),
    "tephra_changes_waiting": Series("Changes that the scheduler has yet to take in"),
    "tephra_api_retries_total": _counter("Writes that had to be repeated"),
    "tephra_statuses_queued": Series("Statuses and Events that wait behind commands"),
    "tephra_statuses_dropped_total": _counter("Statuses and Events that were never written"),
}

_QUEUE, _JOB, _CARD = ("queue_name",), ("job_name", "queue", "job_namespace"), ("devID", "NodeName")
_QUEUE_AMOUNTS = {
    "allocated": "What the queue's pods hold",
    "request": "What they hold or wait for",
    "deserved": "What the queue deserves",
    "inqueue": "What its admitted jobs are promised",
    "capacity": "Its capability",
    "real_capacity": "Its ceiling",
}
_UNITS = {
    "milli_cpu": ("millicores", _QUEUE),
    "memory_bytes": ("bytes", _QUEUE),
    "scalar_resources": ("thousandths", (*_QUEUE, "resource")),
}

VOLCANO = {
    "e2e_scheduling_latency_milliseconds": _histogram("A whole session"),
    "open_session_duration_milliseconds": _histogram("Opening a session"),
    "action_scheduling_latency_milliseconds": _histogram("One action", "action"),
    "plugin_scheduling_latency_milliseconds": _histogram("Opening a plugin (OnSessionOpen)", "plugin", "OnSession"),
    "task_scheduling_latency_milliseconds": _histogram("From a pod's creation to Assumed or Bound", "stage"),
    "scheduling_stage_duration_milliseconds": _histogram("From a Bind's decision to its answer", "stage"),
    "e2e_job_scheduling_latency_milliseconds": _histogram("From a job's creation to a placement"),
    "e2e_job_scheduling_start_time": Series("When the job was created", _JOB),
    "e2e_job_scheduling_last_time": Series("When its last pod was bound", _JOB),
    "e2e_job_scheduling_duration": Series("Milliseconds between the two", _JOB),
    "job_share": Series("The job's dominant share", ("job_ns", "job_id")),
    "job_retry_counts": Series("Rises when the job waits for a new reason", ("job_id",), "unknown"),
    "unschedule_task_count": Series("Pods that the job is short of its minimum", ("job_id",)),
    "unschedule_job_count": Series("Jobs that lack their minimum"),
    "pod_preemption_victims": Series("Victims of the last preemption"),
    "total_preemption_attempts": Series("Preemptions that evicted a pod", kind="unknown"),
    "eviction_transactions_total": _counter("Jobs for which pods were evicted", "action"),
    "queue_share": Series("The queue's share", _QUEUE),
    "queue_weight": Series("The queue's weight", _QUEUE),
    "queue_overused": Series("Whether the queue has all that it deserves", _QUEUE),
    **{
        f"queue_{amount}_{suffix}": Series(f"{text}, in {unit}", labels)
        for amount, text in _QUEUE_AMOUNTS.items()
        for suffix, (unit, labels) in _UNITS.items()
    },
    "vgpu_device_shared_number": Series("Containers that use the card", _CARD),
    "vgpu_device_allocated_memory": Series("The memory that they hold", _CARD),
    "vgpu_device_allocated_cores": Series("The cores that they hold", _CARD),
    "vgpu_device_memory_limit": Series("The card's memory", _CARD),
    "vgpu_device_memory_allocation_for_a_certain_pod": Series("One pod's memory", (*_CARD, "podName")),
    "vgpu_device_core_allocation_for_a_certain_pod": Series("One pod's cores", (*_CARD, "podName")),
}
"""vc-scheduler's metrics, by their names after `volcano_prefix`."""


def volcano_prefix(shadow: bool) -> str:
    """A shadow must not add to the series of the scheduler that it runs beside."""
    return "tephra_shadow_" if shadow else "volcano_"


def exported(name: str, prefix: str) -> tuple[str, Series]:
    """Return the full name and the description of a metric in either table."""
    return (name, OWN[name]) if name in OWN else (prefix + name, VOLCANO[name])
