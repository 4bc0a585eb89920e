"""The redactor as a client has it. It knows the keys in this process's environment."""

import os
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remit.activities.redaction import Redactor

_SECRET_NAME = re.compile("(?:^|_)(?:API_?KEY|ACCESS_KEY|CODEC_KEY|TOKEN|SECRET|PASSWORD)$")


def redactor() -> "Redactor":
    from remit.activities.redaction import Redactor
    from remit.worker.stack.programs import cache_directory

    # Compiling the scanner's rules takes many seconds, so the worker's copy is shared.
    os.environ.setdefault("KF_RULE_CACHE_DIR", str(cache_directory() / "secret-rules"))
    return Redactor({name: key for name, key in os.environ.items() if _SECRET_NAME.search(name)})


def redacted(data: Any) -> Any:
    return redactor().redacted(data)
