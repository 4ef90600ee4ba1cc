"""Judging a report."""

import pytest

from tephra.adapters.fake import check_expectation
from tephra.events.errors import BadInput
from tests.adapters.fake.stage import scenario

REPORT = {
    "pods": {
        "default/a-0": {"phase": "Running", "node": "r1-0", "boundAt": 1.0, "reason": None},
        "default/a-1": {"phase": "Succeeded", "node": "r2-0", "boundAt": 35.0, "reason": None},
        "team/a-2": {"phase": "Pending", "node": None, "boundAt": None, "reason": "Too few CPU"},
    },
    "jobs": {"default/a": {"phase": "Inqueue", "reason": None}},
    "queues": {"lab": {"share": 0.755, "allocated": {"cpu": 3, "memory": 2**30}, "deserved": {}}},
    "claims": {"default/data": {"phase": "Bound"}},
    "commands": [{"type": "evict", "pod": "team/a-2"}, {"type": "bind", "pod": "default/a-0"}],
}


def failures(check):
    (expectation,) = scenario(f"kind: Expect\nat: 60s\nchecks:\n- {{{check}}}").expectations
    return check_expectation(expectation, REPORT)


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ("pods: a-*, running: 1, succeeded: [1, 2], total: 2", "pods: a-*, pending: 1"),
        ("pods: '*/a-*', nodes: [r1-*, r2-*]", "pods: team/*, nodes: ['*']"),
        ("pods: a-*, together: [x, r*]", "pods: a-*, together: [r1-*, r2-*]"),
        ("pods: a-*, distinctNodes: 2", "pods: a-*, distinctNodes: [0, 1]"),
        ("pods: a-*, boundBy: 35s, boundAfter: 1", "pods: '*/*', boundBy: 1h"),
        ("pods: team/*, reason: cpu", "pods: a-0, reason: cpu"),
        ("job: a, phase: [Pending, Inqueue]", "job: b, phase: Pending"),
        ("queue: lab, share: 0.75", "queue: lab, share: 0.74"),
        ("queue: lab, allocated: {cpu: [2, 3], memory: 1Gi, pods: 0}", "queue: lab, deserved: {cpu: 1}"),
        ("claim: data, phase: Bound", "claim: data, phase: Pending"),
        ("commands: evict, count: 1", "commands: evict, pods: a-*, count: 1"),
    ],
)
def test_each_check_can_hold_and_fail(holds, fails):
    assert failures(holds) == []
    assert len(failures(fails)) == 1


def test_a_failure_says_where_it_is_and_what_was_seen():
    assert failures("pods: a-*, running: 2") == ["s.yaml:4: at 1m, pods a-*: expected running 2, but saw 1"]


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("pod: a", "must name one of"),
        ("pods: a", "expects nothing"),
        ("pods: a, runing: 1", "did you mean running"),
        ("pods: a, running: [2, 1]", r"expected \[min, max\]"),
        ("pods: a, boundBy: soon", "not a duration"),
        ("job: a, phase: running", "did you mean Running"),
        ("commands: evicted, count: 1", "did you mean evict"),
    ],
)
def test_a_malformed_check_is_refused_when_it_is_loaded(check, cause):
    with pytest.raises(BadInput, match=f"s.yaml:4: .*{cause}"):
        failures(check)
