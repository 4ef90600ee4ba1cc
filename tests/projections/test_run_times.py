"""Run times are learned from like jobs, and survive a snapshot."""

import pytest
from msgspec.structs import replace

from tephra.events.annotations import EXPECTED_RUNTIME
from tephra.events.base import Owner
from tephra.events.batch import PodGroup
from tephra.events.cluster import Node
from tephra.events.commands import Evict
from tephra.events.events import Changed, Decided, Deleted, Entry, Listed
from tephra.events.objects import KINDS
from tephra.events.pods import Pod, Shape, interned
from tephra.events.time import HOUR, MINUTE
from tephra.projections import run_times
from tephra.projections.cache import Cache
from tephra.projections.run_times import name_pattern
from tephra.projections.snapshot import restore, take_snapshot


class History:
    def __init__(self):
        self.cache = Cache()
        self.fold(*map(Listed, KINDS), Changed(Node(name="a", uid="a")))

    def fold(self, *events, after=0):
        self.cache.apply(Entry("any", self.cache.now + after, events))
        assert take_snapshot(restore(take_snapshot(self.cache))) == take_snapshot(self.cache)

    def submit(self, name, *, node="", image="torch", cpu=1, namespace="ns", declared=None):
        shape = interned(Shape(scheduler="volcano", requests={"cpu": cpu}, images=(image,)))
        annotations = {EXPECTED_RUNTIME: declared} if declared else {}
        group = PodGroup(name=name, namespace=namespace, uid=name, owner=Owner("Job", name), annotations=annotations)
        pod = Pod(name=name, namespace=namespace, uid=name, shape=shape, group=name, node=node)
        self.fold(Changed(group), Changed(pod))
        return pod

    def ran(self, name, length, **traits):
        pod = self.submit(name, node="a", **traits)
        self.fold(Changed(replace(pod, phase="Succeeded")), after=length)

    def predicted(self, name, *, elapsed=0, **traits):
        key = self.submit(name, node="a" if elapsed else "", **traits).key
        restored, now = restore(take_snapshot(self.cache)), self.cache.now + elapsed
        prediction = self.cache.run_times.predict(self.cache.jobs[key], now)
        assert prediction == restored.run_times.predict(restored.jobs[key], now)
        return prediction and (prediction.length, prediction.basis)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("train-0042", "train-*"),
        ("etl-x7k2p", "etl-*"),
        ("spark-pi-9f3a1c8e7b2d4a60-driver", "spark-pi-*-driver"),
        ("nightly-2026-03-01", "nightly-*-*-*"),
        ("feed-decade", "feed-decade"),
    ],
)
def test_a_pattern_drops_what_was_generated(name, pattern):
    assert name_pattern(name) == pattern


def test_a_job_is_predicted_from_the_latest_three_of_the_jobs_most_like_it():
    history = History()
    for number, minutes in enumerate((500, 10, 20, 40)):
        history.ran(f"train-{number}", minutes * MINUTE)
    history.ran("train-8", 8 * HOUR, cpu=8)
    for name in ("unit", "smoke"):
        history.ran(name, MINUTE, image="pytest")
    assert history.predicted("types", image="pytest") is None
    history.ran("fuzz", MINUTE, image="pytest")
    assert history.predicted("train-10") == (20 * MINUTE, "learned")
    assert history.predicted("train-11", cpu=8) == (8 * HOUR, "learned")
    assert history.predicted("lint", image="pytest", cpu=2) == (MINUTE, "learned")
    assert history.predicted("serve", image="vllm") is None
    assert history.predicted("chat", image="vllm", elapsed=HOUR) == (128 * MINUTE, "guess")
    assert history.predicted("train-12", namespace="other", image="jax") is None


def test_a_prediction_is_corrected_when_it_is_overrun_and_bounded_by_what_is_declared():
    history = History()
    for number, hours in enumerate((4, 1, 1, 1)):
        history.ran(f"train-{number}", hours * HOUR)
    assert history.predicted("train-5", elapsed=30 * MINUTE) == (HOUR, "learned")
    assert history.predicted("train-6", elapsed=HOUR) == (4 * HOUR, "learned")
    assert history.predicted("train-7", elapsed=9 * HOUR) == (16 * HOUR, "overrun")
    assert history.predicted("train-8", declared="10m") == (10 * MINUTE, "learned")
    assert history.predicted("train-9", declared="6h", elapsed=5 * HOUR) == (6 * HOUR, "declared")
    assert history.predicted("train-10", declared="6h", elapsed=6 * HOUR) is None


def test_a_job_that_declares_a_time_learns_nothing_from_jobs_that_declared_another():
    history = History()
    history.ran("train-1", 50 * MINUTE, declared="1h")
    assert history.predicted("train-2", declared="1h") == (50 * MINUTE, "learned")
    assert history.predicted("train-3", declared="8h") == (8 * HOUR, "declared")
    assert history.predicted("train-4") == (50 * MINUTE, "learned")


def test_a_run_that_was_cut_short_teaches_nothing():
    history = History()
    pod = history.submit("train-1", node="a")
    evict = Evict(pod=pod.key, uid=pod.uid, node="a", action="preempt", rule="priority")
    history.fold(Decided(engine="test", commands=(evict,)), after=MINUTE)
    pod = history.submit("train-2", node="a")
    history.fold(Deleted("node", "a", "a"), after=MINUTE)
    history.fold(Deleted("pod", pod.key, pod.uid))
    assert history.predicted("train-3") is None


def test_the_profile_longest_without_a_run_is_forgotten(monkeypatch):
    monkeypatch.setattr(run_times, "MOST_PROFILES", 13)
    history = History()
    for name in ("old", "middle", "new"):
        history.ran(name, MINUTE, image=name)
    assert history.predicted("old", image="old") is None
    assert history.predicted("middle", image="middle") == (MINUTE, "learned")


def test_a_snapshot_of_a_version_that_learned_nothing_means_the_same_to_every_reader():
    history = History()
    history.ran("train-1", MINUTE)
    history.submit("train-2", node="a")
    snapshot = take_snapshot(history.cache)
    head, *events = snapshot.events
    older = replace(snapshot, events=[replace(head, memory=replace(head.memory, run_times=None)), *events])
    history.cache.apply(older)
    assert take_snapshot(history.cache) == take_snapshot(restore(older))
