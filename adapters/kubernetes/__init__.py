"""The backend for a real cluster. Devices apart, it uses no verb beyond those that Volcano's chart grants."""

from .backend import KubernetesBackend, Stats, open_backend
from .permissions import Permission, needed_permissions
from .tuning import Tuning

__all__ = ["KubernetesBackend", "Permission", "Stats", "Tuning", "needed_permissions", "open_backend"]
