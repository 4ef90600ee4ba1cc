"""From the daemon's flags to its settings."""

import os
from pathlib import Path
from types import SimpleNamespace

from ...adapters.logs import redact
from ...adapters.manifests.scheduler_conf import configuration_file, skipped_configurations
from ...events.errors import BadInput
from ...events.policy import Flags
from ..service.settings import Election, LogSettings, Ports, Settings, unsupported_in_environment
from .options import read_token
from .run_flags import IGNORED, IGNORED_SWITCHES

_UNSUPPORTED_GATES = ("NamespaceQueue", "QueueScopedOvercommit")
_QUEUE_GATE = ("SchedulingGatesQueueAdmission", True)
"""Tephra always does this."""


def settings_of(given: SimpleNamespace) -> Settings:
    if given.files and given.backend == Settings.backend:
        raise BadInput("a scenario needs --backend fake", redact(given.files[0]))
    if given.backend == "fake" and not given.files:
        raise BadInput("the fake backend needs a scenario to play", "--backend")
    return Settings(
        backend=given.backend,
        files=tuple(given.files),
        kubeconfig=given.kubeconfig or None,
        master=given.master or None,
        qps=given.kube_api_qps,
        burst=given.kube_api_burst,
        scheduler_conf=configuration_file(given.scheduler_conf) if given.scheduler_conf else None,
        allow_unsupported=given.allow_unsupported,
        flags=flags_of(given),
        election=election_of(given) if given.leader_elect and not given.shadow else None,
        log=_log(given),
        ports=_ports(given),
        verbosity=given.v,
        warnings=(*_idle_flags(given), *skipped_configurations(() if given.scheduler_conf else given.files)),
        unsupported=(*unsupported_in(given), *unsupported_in_environment(os.environ)),
    )


def election_of(given: SimpleNamespace) -> Election:
    return Election(
        namespace=given.lock_object_namespace or given.leader_elect_resource_namespace,
        name=given.leader_elect_resource_name,
        duration=given.leader_elect_lease_duration,
        renew_deadline=given.leader_elect_renew_deadline,
        retry_period=given.leader_elect_retry_period,
    )


def flags_of(given: SimpleNamespace) -> Flags:
    return Flags(
        scheduler_names=tuple(dict.fromkeys(given.scheduler_name or Flags().scheduler_names)),
        default_queue=given.default_queue,
        node_selector=tuple(sorted(set(given.node_selector or ()))),
        priority_classes=given.priority_class,
        ignored_provisioners=tuple(sorted(set(given.ignored_provisioners or ()))),
        shadow=given.shadow,
    )


def _log(given: SimpleNamespace) -> LogSettings:
    if given.log_fallback and given.log_fallback.resolve() == Path(given.log).resolve():
        raise BadInput("it must be another file than --log", "--log-fallback")
    return LogSettings(
        address=given.log,
        credentials=given.nats_credentials,
        ca=given.nats_ca,
        certificate=given.nats_certificate,
        key=given.nats_key,
        replicas=given.nats_replicas,
        fallback=given.log_fallback,
        fallback_after=given.log_fallback_after,
        retain_for=given.retain_for,
        retain_bytes=given.retain_bytes,
        usage_labels=tuple(given.usage_labels),
    )


def _ports(given: SimpleNamespace) -> Ports:
    certificate, key = given.tls_cert_file, given.tls_private_key_file
    if bool(certificate) != bool(key):
        raise BadInput("it goes together with --tls-private-key-file", "--tls-cert-file")
    return Ports(
        listen=given.listen,
        token=read_token(given.token_file),
        metrics=given.listen_address if given.enable_metrics else None,
        health=given.healthz_address if given.enable_healthz else None,
        health_tls=(certificate, key) if certificate else None,
    )


def _idle_flags(given: SimpleNamespace) -> tuple[str, ...]:
    idle = [f"--{name}" for name in (*IGNORED, *IGNORED_SWITCHES) if getattr(given, name.replace("-", "_"))]
    gates = (gate for gate in given.feature_gates or () if gate != _QUEUE_GATE)
    idle += [f"the feature gate {name}" for name, _ in gates if name not in _UNSUPPORTED_GATES]
    if not given.csi_storage:
        idle.append("--csi-storage=false")
    if given.shadow and given.leader_elect:
        idle.append("--leader-elect in a shadow")
    return (f"these have no effect in Tephra: {', '.join(idle)}",) if idle else ()


def unsupported_in(given: SimpleNamespace) -> tuple[str, ...]:
    lacking = [
        f"--feature-gates: Tephra does not support {name}"
        for name, enabled in given.feature_gates or ()
        if enabled and name in _UNSUPPORTED_GATES
    ]
    if given.plugins_dir:
        lacking.append("--plugins-dir: Tephra does not support Go plugins")
    if given.scheduler_sharding_mode not in ("", "none"):
        lacking.append("--scheduler-sharding-mode: Tephra does not support sharding")
    return tuple(lacking)
