"""What firing pins for a write run, and which of its changes need a second look."""

import re
import unicodedata

from pydantic import Field

from remit.policies.frozen import Frozen

# Each can run code later, or steer another agent.
_FLAGGED = frozenset(
    name
    for names in (
        ".git .gitattributes .gitmodules .lfsconfig .envrc .devcontainer .devcontainer.json",
        ".claude .cursor .codex .gemini .remit .metaproject .agents .windsurf .opencode",
        ".mcp.json .cursorrules .windsurfrules .clinerules opencode.json",
        "claude.md claude.local.md agents.md agents.override.md gemini.md",
        ".husky .githooks .lefthook .lefthook-local",
        ".github .gitlab .gitea .forgejo .circleci .buildkite .woodpecker .semaphore .teamcity .ci",
    )
    for name in names.split()
)
_PIPELINE = re.compile(
    r"jenkinsfile(\..*)?|.*\.(jenkinsfile|gitlab-ci\.ya?ml)"
    r"|\.?(gitlab-ci|lefthook(-local)?|pre-commit-config|travis|drone|woodpecker|cirrus|appveyor"
    r"|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec|aider\.conf)\.(ya?ml|toml|json)",
    re.DOTALL,
)
_EDITOR = frozenset(("tasks.json", "settings.json", "launch.json", "mcp.json"))


class WriteRun(Frozen):
    base: str = Field(pattern="^[0-9a-f]{40,64}$")
    """The commit that the worktree starts from."""
    setup: str = ""
    uncommitted: int = 0
    """How many paths of the user's checkout differed from it."""


def is_flagged(path: str) -> bool:
    parts = [_folded(part) for part in re.split(r"[/\\]", path)]
    if any(part in _FLAGGED or _PIPELINE.fullmatch(part) for part in parts):
        return True
    # A bare `.vscode` is a file or a link, and a link brings whatever it leads to.
    inner = zip(parts, [*parts[1:], "tasks.json"], strict=True)
    return any(part == ".vscode" and name in _EDITOR for part, name in inner)


def _folded(name: str) -> str:
    """As the most forgiving file system would match it."""
    if not name.isascii():
        name = "".join(c for c in name if unicodedata.category(c) != "Cf")
    return name.casefold().rstrip(". ")
