"""What the commands that read a log say of devices."""

from tephra.daemon.intake import entries_for
from tests.support.cli import tephra
from tests.support.devices import (
    GPU,
    attribute,
    claiming,
    device,
    device_class,
    from_template,
    request,
    resource_claim,
    resource_slice,
    template,
)
from tests.support.recordings import record
from tests.support.world import gang, job, node

KEY = f"deviceclass/{GPU}"


def test_explain_says_which_request_failed_on_a_node_and_which_devices_a_pod_got(tmp_path):
    taint = {"key": "hot", "effect": "NoSchedule"}
    cards = [device(f"gpu-{index}", attributes={"model": "H100"}) for index in range(2)]
    cards += [device("hot", attributes={"model": "H100"}, taints=[taint]), device("t4", attributes={"model": "T4"})]
    h100s = template("two", request(f"{attribute('model')} == 'H100'", name="cards", count=2))
    jobs = (job("first", **from_template("one")), job("second", at="1s", **from_template("two")))
    log = record(
        tmp_path, node("a"), resource_slice("a", cards), device_class(), template("one"), h100s, jobs, until="1m"
    )

    waiting = " ".join(tephra("explain", log, "pod/default/second-main-0").out.split())
    assert f"too few free devices of class {GPU} for request cards" in waiting
    assert "request cards wants 2; of 4 in its class, 1 free, 1 in use, 1 not selected, 1 tainted" in waiting
    assert "gets a/gpu-0" in " ".join(tephra("explain", log, "pod/default/first-main-0").out.split())


def test_explain_names_the_request_when_devices_are_simply_used_up(tmp_path):
    jobs = (job("first", **from_template("one")), job("second", at="1s", **from_template("one")))
    log = record(tmp_path, node("a"), resource_slice("a", 1), device_class(), template("one"), jobs, until="1m")

    waiting = " ".join(tephra("explain", log, "job/default/second").out.split())
    assert "request gpu wants 1; of 1 in its class, 0 free, 1 in use" in waiting
    assert f"Held by job/default/first (queue default): 1 {KEY}" in waiting


def test_whatif_needs_no_templates_in_the_log_and_clones_a_node_with_its_devices(tmp_path, monkeypatch):
    def as_a_real_cluster(cache, news, at):
        return [entry for entry in entries_for(cache, news, at) if entry.kind != "resourceclaimtemplate"]

    jobs = job("train", replicas=2, runtime="10m", **from_template("one"))
    with monkeypatch.context() as patch:
        patch.setattr("tephra.daemon.loop.entries_for", as_a_real_cluster)
        log = record(tmp_path, node("a"), resource_slice("a", 1), device_class(), template("one"), jobs)
    assert "resourceclaimtemplate" not in tephra("events", log).out

    result = tephra("whatif", log, "--clone-node", "a", "--output", "json").json
    starts = {run: sorted(pod["boundAt"] for pod in result[run]["pods"].values()) for run in ("recorded", "whatif")}
    assert starts == {"recorded": [0, 600], "whatif": [0, 0]}


def test_usage_counts_devices_and_a_shared_claim_once(tmp_path):
    jobs = (
        job("own", pods=2, runtime="1h", **from_template("one")),
        gang("team", pods=2, runtime="1h", **claiming("both")),
    )
    log = record(
        tmp_path, node("a"), resource_slice("a"), device_class(), template("one"), resource_claim("both"), jobs
    )

    total = tephra("usage", log, "--output", "json").json["total"]
    assert (total["gpuHours"], total["used"][KEY]) == (3, 3)
