"""The built-in toolsets as a file's author sees them: their settings and granting."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence

from remit.policies.documents import Document, Place
from remit.policies.problems import Problem, suggest
from remit.policies.toolsets import FOREIGN, RETIRED, TOOLS, TOOLSET_OF

_TEXT = (r"(?s).*", "text")
_INTEGER = (r"-?[0-9]{1,15}", "a whole number")
_COUNT = (r"[0-9]{1,15}", "a whole number, 0 or more")
_POSITIVE = (r"[1-9][0-9]{0,14}", "a whole number, 1 or more")
_ATTEMPTS = (r"[1-9][0-9]?|100", "a whole number from 1 to 100")
_SECONDS = (
    r"(?=.*[1-9])(([0-2]?[0-9]{1,3}|3[0-5][0-9]{2})(\.[0-9]+)?|3600)",
    "seconds, up to 3600",
)
_FLAG = (r"(?i)true|false|yes|no|on|off|1|0", "true or false")

# Old files keep the browse settings under `local_fs`, so the two toolsets take the same keys.
_FILES = {
    "_allowed_dir": _TEXT,
    "_denied_path_substrings": _TEXT,
    "_max_read_bytes": _INTEGER,
    "_max_output_bytes": _INTEGER,
    "_model_context_tokens": _COUNT,
    "_verbose_tool_descriptions": _FLAG,
    "_max_list_depth": _POSITIVE,
    "_max_list_scan": _POSITIVE,
    "_max_grep_matches": _POSITIVE,
    "_max_find_results": _POSITIVE,
    "_max_find_depth": _POSITIVE,
    "_use_gitignore": _FLAG,
    "_skip_dir_names": _TEXT,
    "_list_extensions": _TEXT,
}
SETTINGS: Mapping[str, Mapping[str, tuple[str, str]]] = {
    "local_fs": _FILES,
    "native-fs-browse": _FILES,
    "local_shell": {"_denied_commands": _TEXT, "_allowed_commands": _TEXT, "_allowed_dir": _TEXT},
    "native-git": {"_allowed_dir": _TEXT},
    "native-web": {
        "_allowed_hosts": _TEXT,
        "_denied_hosts": _TEXT,
        "_allowed_schemes": _TEXT,
        "_request_timeout_seconds": _SECONDS,
        "_max_response_bytes": _POSITIVE,
        "_max_request_body_bytes": _COUNT,
        "_max_attempts": _ATTEMPTS,
        "_initial_backoff_ms": _COUNT,
        "_max_backoff_ms": _COUNT,
        "_disallow_redirects": _FLAG,
        "_verbose_tool_descriptions": _FLAG,
    },
}
"""Each key of `tools_policies`, with the pattern of its value and that pattern in words."""


def granted(patterns: Sequence[str], toolset: str) -> bool:
    """`*` gives every toolset and `name` gives one. `!name` withholds it, wherever it stands."""
    written = {"".join(pattern.split()) for pattern in patterns}
    return bool(written & {"*", toolset}) and not written & {"!*", f"!{toolset}"}


def doubt(toolset: str) -> str:
    """Why a name looks like a slip, or blank. It may still be that of an MCP server."""
    if toolset in RETIRED:
        return f'"{toolset}" matches nothing. Write "{RETIRED[toolset]}".'
    if toolset not in TOOLS and (meant := suggest(toolset, TOOLS)).endswith("?"):
        return f'"{toolset}" is not a built-in toolset.{meant}'
    return ""


def slip_for(toolset: str, tool: str) -> str:
    """The built-in `toolset.tool` that this name misses by a slip, or blank."""
    if tool in TOOLS.get(toolset, ()) or not (toolset in TOOLS or doubt(toolset)):
        return ""
    near = difflib.get_close_matches(FOREIGN.get(tool, tool[:60]), TOOLSET_OF, 1, 0.85)
    return f"{TOOLSET_OF[near[0]]}.{near[0]}" if near else ""


def vet_settings(
    document: Document, place: Place, policies: Mapping[str, Mapping[str, str]]
) -> Iterator[Problem]:
    """The faults of the `tools_policies` at `place`."""
    for toolset, settings in policies.items():
        at = (*place, toolset)
        if toolset in SETTINGS:
            yield from _vet_keys(document, at, SETTINGS[toolset], settings)
        elif toolset in RETIRED:
            yield document.problem(at, doubt(toolset), warning=True)
        elif settings:
            # A real limit under a misspelt toolset would otherwise go unenforced.
            limits = any(key in keys for keys in SETTINGS.values() for key in settings)
            message = f'no toolset "{toolset}" reads settings.{suggest(toolset, SETTINGS)}'
            yield document.problem(at, message, warning=not limits)


def _vet_keys(
    document: Document, at: Place, keys: Mapping[str, tuple[str, str]], settings: Mapping[str, str]
) -> Iterator[Problem]:
    for key, value in settings.items():
        if key not in keys:
            yield document.problem((*at, key), f'unknown key "{key}".{suggest(key, keys)}')
        elif value.strip() and not re.fullmatch(keys[key][0], value.strip()):
            yield document.problem((*at, key), f'found "{value[:40]}". Write {keys[key][1]}.')
