"""Each incident can be diagnosed from one screen of `explain`."""

from pathlib import Path

import pytest

from tests.support.cli import tephra

SCENARIOS = Path(__file__).parents[2] / "scenarios" / "incidents"
INCIDENTS = [
    (
        "reverted-volume-bind pod/default/executor-main-0 2m",
        ["Waiting 2m", "wants 4, 0 free of 4", "reverted at the 30s limit", "backlog-0-main-0 took its place"],
        ["30s of the 30s limit", "claim/default/scratch", "ready 3s later", "bindTimeoutSeconds", "number 1 of 2"],
    ),
    (
        "reclaim-then-enqueue job/default/big-0 2m",
        [
            "queue lab is at its capability: wants 8 nvidia.com/gpu, 3 free of 16",
            "evicted by reclaim for job/default/serve",
        ],
        [
            "allowed by capacity",
            "job/default/big-1 (queue offline): 8 nvidia.com/gpu",
            "deserves 0",
            "in the same queue",
        ],
    ),
    (
        "balance-attached-volumes pod/default/database 10s",
        [
            "Running on b",
            "balancedresource made the most difference, 98 against 87",
            "attach slots are 2 of 4 on b and 4 of 4 on a, and count, as nodeorder's balancedresource.volumes is on",
        ],
        ["leastrequested    75  75", "4 of 16      4 of 16", "8Gi of 32Gi  8Gi of 32Gi", "csi.aws.com       2 of 4"],
    ),
    ("balance-attached-volumes node/a 10s", ["3 of 4 attach slots of ebs.csi.aws.com"], []),
    ("queue-share queue/queue-a 10s", ["Share 0.75 = 3 cpu used / 4, its capability"], ["job/default/web"]),
    (
        "backfill-small-job job/default/second 1m",
        ["Waiting 50s", "too little free cpu (on single: wants 4, 2.05 free of 8)"],
        ["pod/kube-system/control-plane: 0.95 cpu, other scheduler", "admitted ahead of it: so far job/default/small"],
    ),
]


@pytest.mark.parametrize(("question", "verdict", "evidence"), INCIDENTS, ids=lambda each: str(each)[:24])
def test_the_verdict_comes_first_and_the_evidence_fits_a_screen(tmp_path, question, verdict, evidence):
    demo, subject, at = question.split()
    log = tmp_path / "demo.db"
    assert "$ tephra explain" in tephra("demo", demo, "--log", log).out
    before = log.read_bytes()

    result = tephra("explain", log, subject, "--at", at)

    lines = result.out.splitlines()
    assert (result.status, result.err) == (0, "")
    assert len(lines) <= 24
    assert [words for words in verdict if words not in lines[1]] == []
    assert [words for words in evidence if words not in result.out] == []
    assert tephra("explain", log, subject, "--at", at, "--output", "json").json["reason"] == lines[1]
    assert log.read_bytes() == before
    assert [file.name for file in tmp_path.iterdir()] == ["demo.db"]


def test_a_pod_that_takes_a_nodes_last_attach_slot_names_the_option_that_is_off(tmp_path):
    log = tmp_path / "off.db"
    tephra("simulate", SCENARIOS / "balance-attached-volumes-off.yaml", "--log", log)

    verdict = tephra("explain", log, "pod/database").out.splitlines()[1]

    assert "a and b tied" in verdict
    assert "4 of 4 on a and 2 of 4 on b, and do not count, as nodeorder's balancedresource.volumes is off" in verdict
