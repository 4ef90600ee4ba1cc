"""The alert rules and the dashboard, against promtool and against what the daemon exports."""

import json
import re
import subprocess
from pathlib import Path

import yaml

from tests.support.daemon import Daemon
from tests.support.kube import Kube, claim, eventually, gang, node, storage_class
from tests.support.programs import require
from tests.support.servers import program

ROOT = Path(__file__).resolve().parents[2]
ALERTS = ROOT / "ops" / "monitoring" / "alerts.yaml"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads(ALERTS.with_name("dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
ADDED_BY_PROMETHEUS = {"job", "instance"}


def promtool(*arguments):
    require("promtool")
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_rules_are_valid_and_fire_when_they_should():
    assert f"{len(RULES)} rules found" in promtool("check", "rules", ALERTS)
    promtool("test", "rules", ALERT_TESTS)


def test_every_alert_is_seen_both_firing_and_silent_and_is_in_the_runbook():
    checks = [check for case in yaml.safe_load(ALERT_TESTS.read_text())["tests"] for check in case["alert_rule_test"]]
    seen = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert seen == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}
    runbook = (ROOT / "docs" / "operations.md").read_text()
    assert [rule["alert"] for rule in RULES if f"`{rule['alert']}`" not in runbook] == []


def test_the_dashboards_queries_are_valid(tmp_path):
    queries = [target["expr"].replace("$__rate_interval", "1m") for target in TARGETS]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in promtool("check", "rules", tmp_path / "rules.json")


def test_every_metric_and_label_that_they_name_is_exported(control_plane, tmp_path):
    """A bind and a revert must have happened, since their series begin with the first."""
    conf = tmp_path / "scheduler.conf"
    plugins = [{"name": "gang"}, {"name": "proportion"}]
    plugins.append({"name": "predicates", "arguments": {"volumebinding.bindTimeoutSeconds": 1}})
    conf.write_text(yaml.safe_dump({"actions": "enqueue, allocate", "tiers": [{"plugins": plugins}]}))
    flags = ("--kubeconfig", control_plane.kubeconfig, "--scheduler-conf", conf)
    with Kube(control_plane) as kube, Daemon(tmp_path, *flags) as daemon:
        kube.create(node("watched", gpus=8), *gang("runs", pods=2, gpus=1))
        kube.create(storage_class("never"), claim("data", storage_class="never"))
        kube.create(*gang("reverts", pods=1, claims=["data"]))
        eventually(lambda: kube.placements() and daemon.metric("tephra_volume_reverts_total", cause="timeout"))
        samples = daemon.samples()
        declared = set(re.findall(r"^# TYPE (\S+)", daemon.get("/metrics")[1], re.MULTILINE))

    named = [(rule["expr"], rule["annotations"]["summary"]) for rule in RULES]
    named += [(target["expr"], target.get("legendFormat", "")) for target in TARGETS]
    for query, caption in named:
        metrics = set(re.findall(r"\b(?:tephra|volcano|process)_\w+", query))
        series = [sample for sample in samples if sample.name in metrics]
        assert metrics
        assert metrics <= {sample.name for sample in series} | declared, query
        if series:
            labels = ADDED_BY_PROMETHEUS.union(*(sample.labels for sample in series))
            assert labels_in(query, caption) <= labels, query
            pairs = {pair for sample in series for pair in sample.labels.items()}
            assert set(re.findall(r'(\w+)="([^"]*)"', query)) <= pairs, query


def labels_in(query, caption):
    grouped = ",".join(re.findall(r"\b(?:by|on) \(([^)]*)\)", query))
    return {
        *re.findall(r"\w+", grouped),
        *re.findall(r'(\w+)(?:=~?|!=)"', query),
        *re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", caption),
    }
