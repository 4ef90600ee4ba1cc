"""What the log answers. The terminal, the JSON and the web page all render these, so field names never change.

Amounts are in cores, bytes or units, and durations in seconds. A `subject` can be handed to `explain`.
"""

from typing import TypeAlias

import msgspec

Numbers: TypeAlias = dict[str, float]
"""By resource."""


class Answer(msgspec.Struct, kw_only=True, rename="camel"):
    pass
