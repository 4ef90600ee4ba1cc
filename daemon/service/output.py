"""The daemon's own output: one JSON object a line, on stderr."""

import logging
import sys

import structlog

DEBUG_FROM = 4
"""The `-v` level. Volcano's chart passes 3."""


def configure_output(verbosity: int) -> None:
    # Tracebacks are plain text: the structured sort would show local variables, and so credentials.
    common = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*common, render],  # type: ignore[list-item]
        wrapper_class=structlog.make_filtering_bound_logger("debug" if verbosity >= DEBUG_FROM else "info"),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    libraries = logging.StreamHandler(sys.stderr)
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=common))  # type: ignore[arg-type]
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    # Its complaints about a malformed request quote the request, token and all.
    logging.getLogger("aiohttp.server").addFilter(_is_not_about_a_request)


def _is_not_about_a_request(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not type(error).__module__.startswith("aiohttp.http_exceptions")
