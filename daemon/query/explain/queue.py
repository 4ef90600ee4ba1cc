"""Explains a queue: its share, its waiting jobs, and who holds its resources."""

from ....events.history import Life
from ..answers.explanation import Explanation
from ..answers.queues import QueueRow
from ..figures import counted, format_numbers
from ..holders import all_held_resources, holders_in
from ..inquiry import Inquiry
from ..past import during
from ..past_use import use_in_words
from ..questions import LINE
from ..queue_rows import QueueRows
from ..scene import Scene
from .evictions import latest_eviction
from .timeline import scene_unless_gone


async def explain_queue(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    answer.eviction = latest_eviction(inquiry.past, answer.subject, during(life))
    if scene := await scene_unless_gone(inquiry, life, answer):
        describe_queue(scene, life.key, answer)


def describe_queue(scene: Scene, name: str, answer: Explanation) -> None:
    answer.queues = QueueRows(scene).lineage(name, scene.past.most(LINE))
    row, queue = answer.queues[0], scene.session.ledger.queues[name]
    answer.state = row.state.lower() if queue.sound else "broken"
    answer.holders, answer.more_holders = holders_in(scene, queue, "", promised=True)
    queues = scene.session.ledger.queues
    answer.set_aside = [held for job, held in all_held_resources(scene) if queue in queues[job.queue].lineage]
    parts = [f"No job can start: {row.fault}"] if row.fault else []
    parts.append(f"Share {row.share.text}" if row.share else f"It uses {format_numbers(row.used) or 'nothing'}")
    parts.append(f"{counted(row.running, 'job')} running, {row.waiting:,} waiting")
    if row.line and row.line[0].reason and not row.fault:
        parts.append(f"First in line is {row.line[0].subject}: {row.line[0].reason}")
    answer.reason = ". ".join(parts) + "."
    answer.notes += (*_queue_notes(row), *row.notes, *use_in_words(row))


def _queue_notes(row: QueueRow) -> list[str]:
    if row.share is None:
        return ["Neither proportion nor capacity is configured, so queues have no shares and no limits."]
    fate = "which other queues may reclaim" if row.reclaimable else "and is not reclaimable"
    return [f"It borrows {format_numbers(row.borrowed)} beyond what it deserves, {fate}."] if row.borrowed else []
