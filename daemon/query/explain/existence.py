"""What is told alike of a queue, a node and a claim: its changes, and its deletion."""

from ....events.history import Life
from ....events.time import format_instant
from ..answers import Explanation
from ..figures import has_come, lasting
from ..inquiry import Inquiry
from ..past import during
from ..scene import Scene
from .timeline import Step, life_steps, told, write_timeline


async def scene_unless_gone(inquiry: Inquiry, life: Life, answer: Explanation, *more: Step) -> Scene | None:
    past = inquiry.past
    facts = past.facts(answer.subject, during(life))
    how = f": {facts.pop(0).detail}" if facts and facts[0].position == life.position else ""
    write_timeline(past, answer, [*life_steps(past, life, how), *told(past, facts), *more], life)
    if life.gone is None or not has_come(life.gone, inquiry.at):
        return await inquiry.scene_with(life)
    answer.state = "deleted"
    deleted = f"Deleted at {format_instant(life.gone)}, {lasting(life.gone - life.created)} after it was made."
    answer.reason = f"Vanished {unseen}." if (unseen := past.unseen(life, life.gone)) else deleted
    return None
