"""The kinds of resource that a pod gets on its node beside plain amounts. Each is a `Resource` in its own folder."""

from ..framework.session import Resource
from .dra.resource import Devices
from .vgpu.resource import SharedGpus
from .volumes.resource import Volumes

KINDS: tuple[type[Resource], ...] = (Volumes, SharedGpus, Devices)
