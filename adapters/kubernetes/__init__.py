"""The backend for a real cluster. It uses no verb beyond those that Volcano's chart grants its scheduler."""

from .backend import KubernetesBackend, Stats, open_backend
from .permissions import Permission, needed_permissions
from .tuning import Tuning

__all__ = ["KubernetesBackend", "Permission", "Stats", "Tuning", "needed_permissions", "open_backend"]
