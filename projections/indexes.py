"""Indexes that let filters and scores answer without a loop over pods or nodes."""

from ..events.objects import AnyObject
from .residents import Residents
from .storage import StorageIndex
from .tasks import Task
from .terms import TermIndex


class Indexes:
    def __init__(self) -> None:
        self.residents = Residents()
        self.terms = TermIndex()
        self.storage = StorageIndex()

    def charge(self, task: Task, sign: int) -> None:
        """A task came to a node, or with a negative sign left it."""
        pod = task.pod
        self.residents.charge(task, sign)
        if pod.shape.affinity or pod.shape.anti_affinity:
            self.terms.charge(pod, sign)
        if pod.claims or pod.shape.inline_volumes:
            self.storage.charge(task, sign)

    def observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """An object other than a pod or group appeared, changed or went."""
        if old is not None:
            self.storage.observe(old, -1)
        if new is not None:
            self.storage.observe(new, +1)
