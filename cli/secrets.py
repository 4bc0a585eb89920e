"""The redactor as a client has it. It knows the keys in this process's environment."""

import os
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remit.activities.redaction import Redactor

_SECRET_NAME = re.compile("(?:^|_)(?:API_?KEY|ACCESS_KEY|CODEC_KEY|TOKEN|SECRET|PASSWORD)$")


def redactor() -> "Redactor":
    from remit.activities.redaction import Redactor

    return Redactor({name: key for name, key in os.environ.items() if _SECRET_NAME.search(name)})


def redacted(data: Any) -> Any:
    return redactor().redacted(data)
