"""The backend for a real cluster. Devices apart, it uses no verb beyond those that Volcano's chart grants.

`backend` puts the parts together:

- `kubeconfig`, `auth_plugins` and `credentials` log in, and `api` speaks HTTP.
- `listing` and `watch` follow each kind, into an `inbox` for the loop and into a `mirror` for later writes.
- `dispatch` carries out commands. `publisher` and `outbox` write statuses and Events behind them.
- `pods`, `groups`, `queues`, `volumes` and `devices` hold the writes to each kind.
"""

from .backend import KubernetesBackend, Stats, open_backend
from .permissions import Permission, needed_permissions
from .tuning import Tuning

__all__ = ["KubernetesBackend", "Permission", "Stats", "Tuning", "needed_permissions", "open_backend"]
