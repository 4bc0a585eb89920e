"""A worker's log: JSON lines, with secrets taken out."""

import logging
from typing import Any

import structlog

from remit.activities.redaction import Redactor


def log_to_stderr(redactor: Redactor) -> None:
    def redact(_logger: Any, _method: str, event: Any) -> Any:
        return {k: redactor.redact(v) if isinstance(v, str) else v for k, v in event.items()}

    stamps: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamps, _name_the_mission],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                redact,
                structlog.processors.JSONRenderer(),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("remit").setLevel(logging.INFO)


def _name_the_mission(_logger: Any, _method: str, event: Any) -> Any:
    """On a line of the SDK's own."""
    record = event["_record"]
    about = getattr(record, "temporal_workflow", None) or getattr(record, "temporal_activity", {})
    return {"mission": about["workflow_id"], **event} if "workflow_id" in about else event
