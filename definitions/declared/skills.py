"""The list that `{{skills}}` stands for: procedures that an agent reads when it needs one."""

import os
from pathlib import Path

from remit.definitions.declared.front_matter import read_front
from remit.definitions.declared.markdown import read_markdown
from remit.definitions.places import entries
from remit.policies.problems import Invalid, Problem

MAX_SKILLS = 200


def list_skills(directory: Path | None, problems: list[Problem]) -> str:
    """`directory` is the workspace's `.remit/`: tools can read no other. A bad file is skipped."""
    lines: list[str] = []
    for entry in entries(directory / "skills") if directory else ():
        path = entry if entry.suffix == ".md" else entry / "SKILL.md"
        if entry.name.lower() == "readme.md" or not os.path.exists(path):
            continue
        if len(lines) == MAX_SKILLS:
            message = f"only the first {MAX_SKILLS} skills are listed. Remove some."
            problems.append(Problem(message, str(entry.parent), warning=True))
            break
        try:
            markdown = read_markdown(path)
            fields = read_front(markdown).data
        except Invalid as invalid:
            problems += (problem._replace(warning=True) for problem in invalid.problems)
            continue
        name = fields.get("name") or entry.name.removesuffix(".md")
        about = fields.get("description") or markdown.body.partition("\n")[0].lstrip("# ")
        where = path.relative_to(entry.parents[2])
        lines.append(f"- {one_line(str(name))}: {one_line(str(about))} ({one_line(str(where))})")
    if not lines:
        return "This project has no skills."
    return "\n".join(["Skills. When one fits the task, read its file and follow it:", *lines])


def one_line(text: str) -> str:
    """For another file's words in a prompt: short, and with no macro left in them."""
    return " ".join(text.replace("{", "(").replace("}", ")").split())[:1024]
