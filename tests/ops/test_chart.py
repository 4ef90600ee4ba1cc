"""The Helm chart: as it renders, as a real API server takes it, and as the daemon runs under its role."""

import json
import subprocess
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tephra.adapters.kubernetes import needed_permissions
from tephra.adapters.kubernetes.permissions import optional_permissions
from tephra.daemon.cli.run import run as run_command
from tephra.daemon.cli.run_settings import settings_of
from tephra.daemon.config import KEY, read_policy
from tests.support.daemon import Daemon, run_tephra
from tests.support.kube import Kube, condition, eventually, gang, node
from tests.support.programs import require
from tests.support.servers import program

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "ops" / "chart"
SHADOW = ("--values", CHART / "values-shadow.yaml")
SQLITE = ("--set=log.type=sqlite",)
SECRETS = (
    "--set=log.nats.urlSecret=a,log.nats.credentialsSecret=b,log.nats.caSecret=c,log.nats.certificateSecret=d",
    "--set=web.tokenSecret=e,log.nats.fallback=true,log.retainBytes=8000000000,image.tag=20260101",
)
PROFILES = {"default": (), "shadow": SHADOW, "sqlite": SQLITE, "secrets": SECRETS}


def helm(*arguments):
    require("helm")
    # With no kubeconfig, it cannot reach whatever cluster this machine's own names.
    command = [program("helm"), "--kubeconfig=/dev/null", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


class Release:
    def __init__(self, *options, namespace="volcano-system"):
        done = helm("template", "tephra", CHART, "--namespace", namespace, *options)
        assert done.returncode == 0, done.stderr
        self.namespace = namespace
        self.text = done.stdout
        self.objects = [each for each in yaml.safe_load_all(self.text) if each]
        self.deployment = self.one("Deployment")["spec"]
        self.pod = self.deployment["template"]["spec"]
        (self.container,) = self.pod["containers"]

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def one(self, kind):
        (found,) = self.all(kind)
        return found

    def granted(self):
        """To the service account: (verb, group, resource, namespace)."""
        return {
            (verb, group, resource, role["metadata"].get("namespace", ""))
            for kind in ("ClusterRole", "Role")
            for binding in self.all(f"{kind}Binding")
            for role in self.all(kind)
            if role["metadata"]["name"] == binding["roleRef"]["name"]
            for rule in role["rules"]
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
        }


@contextmanager
def installed(plane, kube, folder, *options):
    """Gives the container's flags, with what a kubelet would provide: its account's token, files and ports."""
    release = Release(*options, namespace=kube.namespace)
    plane.kubectl("apply", "--filename=-", stdin=release.text)
    try:
        token = plane.kubectl("create", "token", "tephra", "--namespace", kube.namespace).strip()
        conf = folder / KEY
        conf.write_text(Release().one("ConfigMap")["data"][KEY])
        ports = [f"--{flag}=127.0.0.1:0" for flag in ("listen", "listen-address", "healthz-address")]
        kubeconfig = plane.kubeconfig_for("chart", {"token": token})
        flags = [*release.container["args"][1:], *ports, f"--scheduler-conf={conf}", "--kubeconfig", kubeconfig]
        account = f"--as=system:serviceaccount:{kube.namespace}:tephra"
        eventually(lambda: plane.kubectl("auth", "can-i", "list", "nodes", account, check=False) == "yes\n")
        yield release, flags
    finally:
        plane.kubectl("delete", "--wait=false", "--filename=-", stdin=release.text)


@pytest.fixture
def kube(control_plane):
    with Kube(control_plane) as kube:
        yield kube


@pytest.mark.parametrize("profile", PROFILES)
def test_the_chart_passes_the_linter(profile):
    done = helm("lint", "--strict", CHART, *PROFILES[profile])
    assert done.returncode == 0, done.stdout


def test_the_chart_is_of_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert Release().container["image"] == f"tephra:{version}"


def test_the_user_the_environment_and_the_configurations_key_can_be_chosen():
    release = Release(
        "--set=podSecurityContext.runAsUser=null,podSecurityContext.runAsGroup=null,podSecurityContext.fsGroup=null",
        "--set=extraEnv[0].name=NO_PROXY,extraEnv[0].value=.svc,schedulerConfKey=ours.conf",
    )
    assert release.pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert release.container["env"][-1] == {"name": "NO_PROXY", "value": ".svc"}
    assert "--scheduler-conf=/etc/tephra/conf/ours.conf" in release.container["args"]
    assert list(release.one("ConfigMap")["data"]) == ["ours.conf"]


def test_by_default_two_replicas_hold_an_election_and_are_probed_where_they_listen():
    release = Release()
    settings = settings_of(run_command.read(release.container["args"][1:]))
    ports = {port["name"]: port["containerPort"] for port in release.container["ports"]}

    assert release.deployment["replicas"] == 2
    assert (settings.election.namespace, settings.election.name) == ("volcano-system", "volcano")
    assert settings.warnings == ()
    for probe in ("livenessProbe", "readinessProbe"):
        assert settings.ports.health == ("", ports[release.container[probe]["httpGet"]["port"]])
    assert settings.ports.metrics == ("", ports["metrics"])
    assert settings.ports.listen == ("127.0.0.1", ports["web"])
    configuration = read_policy(release.one("ConfigMap")["data"][KEY], KEY)
    assert configuration.warnings == configuration.unsupported == ()


@pytest.mark.parametrize("options", [SHADOW, SQLITE, ("--set=shadow=true",)])
def test_a_shadow_or_a_file_never_has_two_pods(options):
    deployment = Release(*options).deployment
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})


def test_every_file_that_the_daemon_is_told_of_is_on_a_volume():
    release = Release(*SECRETS)
    told = [each.partition("=")[2] for each in release.container["args"]]
    told += [each.get("value", "") for each in release.container["env"]]
    folders = {str(Path(each).parent) for each in told if each.startswith("/")}
    mounts = {mount["mountPath"]: mount["name"] for mount in release.container["volumeMounts"]}

    assert folders == set(mounts)
    assert set(mounts.values()) == {volume["name"] for volume in release.pod["volumes"]}
    assert "--retain-bytes=8000000000" in release.container["args"]
    assert release.container["image"] == "tephra:20260101"


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("log.nats.url=nats://me:hunter2@nats:4222/prod", "use log.nats.urlSecret"),
        ("log.nats.url=nats://nats:4222", "nats://host:port/CLUSTER"),
        ("log.type=postgres", "sqlite"),
        ("shadw=true", "shadw"),
    ],
)
def test_a_wrong_value_is_refused(value, complaint):
    done = helm("template", "tephra", CHART, "--set", value)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("options", "needs"),
    [
        ((), {"lease_namespace": "volcano-system"}),
        (("--set=rbac.nodeLock=true,lease.namespace=other",), {"lease_namespace": "other", "node_lock": True}),
        ((*SHADOW, "--set=rbac.nodeLock=true"), {"shadow": True}),
    ],
)
def test_the_role_grants_what_the_daemon_needs_and_nothing_else(options, needs):
    permissions = [*needed_permissions(**needs), *optional_permissions(shadow=needs.get("shadow", False))]
    needed = {(each.verb, each.group, each.resource, each.namespace) for each in permissions}
    assert Release(*options).granted() == needed


def test_a_pod_monitor_selects_the_pods():
    release = Release("--set=metrics.podMonitor.enabled=true,metrics.podMonitor.labels.release=monitoring")
    monitor = release.one("PodMonitor")
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert monitor["spec"]["selector"] == release.deployment["selector"]


@pytest.mark.parametrize("profile", PROFILES)
def test_the_api_server_accepts_it_under_the_restricted_pod_standard(profile, control_plane, kube):
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    kube.patch("Namespace", kube.namespace, restricted)
    release = Release(*PROFILES[profile], namespace=kube.namespace)
    strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    answer = control_plane.kubectl("apply", *strictly, "--filename=-", stdin=release.text)
    assert answer.count("created") == len(release.objects)


def test_under_its_role_it_passes_preflight_schedules_and_fails_over(control_plane, kube, nats_server, tmp_path):
    with installed(control_plane, kube, tmp_path, f"--set=log.nats.url={nats_server.address()}") as installation:
        release, flags = installation
        environment = {each["name"]: each["value"] for each in release.container["env"]}
        environment["XDG_CACHE_HOME"] = str(tmp_path)
        preflight = run_tephra("preflight", *flags)
        assert preflight.returncode == 0, preflight.stdout

        with Daemon(tmp_path, *flags, environment=environment) as first:
            eventually(lambda: first.leads)
            with Daemon(tmp_path, *flags, environment=environment) as second:
                kube.create(node("chart-a", gpus=8), *gang("train", pods=2, gpus=8))
                eventually(lambda: condition(kube.get("Pod", "train-0"), "PodScheduled").get("message"))
                health = second.said("listening")[0]["health"]
                eventually(lambda: second.get("/readyz", url=health)[0] == 200)
                assert first.stop() == 0

                kube.create(node("chart-b", gpus=8))
                eventually(lambda: sorted(kube.placements().values()) == ["chart-a", "chart-b"])
                eventually(lambda: "Scheduled" in [reason for _, reason, _ in kube.events("train-0")])
                eventually(lambda: kube.get("PodGroup", "train")["status"]["phase"] == "Running")
                eventually(lambda: kube.get("Queue", "default").get("status", {}).get("allocated"))
                assert second.metric("tephra_statuses_dropped_total") == 0
        assert "forbidden" not in (first.output + second.output).lower()


def test_under_its_role_a_shadow_decides_and_changes_nothing(control_plane, kube, tmp_path):
    kube.create(node("chart-a", gpus=8), *gang("train", pods=2, gpus=4))
    default = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}}
    control_plane.apply(default | {"spec": {"weight": 1}})
    before = kube.list("Pod") + kube.list("PodGroup")
    with installed(control_plane, kube, tmp_path, *SHADOW) as (_, flags), Daemon(tmp_path, *flags) as shadow:
        eventually(lambda: shadow.ready and shadow.metric("tephra_commands_total", type="admit"))
        assert not [each.name for each in shadow.samples() if each.name.startswith("volcano_")]
        assert shadow.stop() == 0

    assert "forbidden" not in shadow.output.lower()
    assert kube.list("Pod") + kube.list("PodGroup") == before


def test_those_who_may_view_a_namespace_may_read_its_groups(control_plane):
    """No controller here merges roles, so the selector of Kubernetes' own is matched by hand."""
    (reader,) = (role for role in Release().all("ClusterRole") if "reader" in role["metadata"]["name"])
    for name in ("view", "edit", "admin"):
        role = json.loads(control_plane.get(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}"))
        (selector,) = role["aggregationRule"]["clusterRoleSelectors"]
        assert selector["matchLabels"].items() <= reader["metadata"]["labels"].items()
    assert [(rule["resources"], rule["verbs"]) for rule in reader["rules"]] == [
        (["podgroups"], ["get", "list", "watch"])
    ]
