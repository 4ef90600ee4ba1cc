"""`tephra run`."""

import asyncio
import gc
import os
import sys
from types import SimpleNamespace

import structlog

from ...events.errors import BadInput
from ...events.log import Fenced
from ..collector import rare_collections
from ..service.output import configure_output
from .run_flags import DaemonCommand
from .run_settings import settings_of

_DESCRIPTION = """\
Schedule a cluster in place of vc-scheduler, and record all that is seen and done.

It takes vc-scheduler's flags, and a switch may be written --leader-elect or --leader-elect=false.

Examples:
  tephra run --shadow --scheduler-conf volcano-scheduler.conf
  tephra run --leader-elect --log nats://nats:4222/prod
  tephra run --backend fake scenario.yaml --listen 127.0.0.1:8484"""

_THREAD_SWITCH_SECONDS = 0.001
"""While a session runs, the event loop waits this long for the interpreter after each system call."""


def _run(given: SimpleNamespace) -> None:
    settings = settings_of(given)
    configure_output(settings.verbosity)
    # Otherwise numpy starts a thread for each core, which spins and is never given work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imported late, so that --help and a mistyped flag do not wait for it.
    with rare_collections():
        from ..service.daemon import serve

    gc.freeze()
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    try:
        asyncio.run(serve(settings))
    except BadInput:
        raise
    except Fenced as cause:
        structlog.get_logger().error("another daemon has taken the log; stopping", cause=str(cause))
        sys.exit(1)
    except Exception:
        structlog.get_logger().exception("stopping on an internal error")
        sys.exit(1)


run = DaemonCommand(_run, _DESCRIPTION)
