"""What the `write` commands do once their arguments are read."""

import asyncio
import os
import sys
import termios
from collections.abc import Iterable
from typing import Any

from remit.activities.worktrees.landing import NOBODY
from remit.cli import running
from remit.cli.client import Remit
from remit.cli.orders import Order
from remit.cli.reviews import deciding, reading
from remit.cli.reviews.reading import Line
from remit.cli.text import one_line, say, say_json, tell
from remit.store.reviews import Review, Reviews, hash_of

_COLOURS = {"warning": "1;33", "file": "1", "hunk": "36", "added": "32", "removed": "31"}


async def run(remit: Remit, order: Order, timeout: float | None, as_json: bool) -> int:
    detail = await running.see_through(remit, order, timeout)
    if detail.status == "open":
        return running.conclude(detail, as_json)
    if await Reviews(remit.database).state(detail.id) is None:  # terminated before it began
        return running.conclude(detail, as_json)
    review = await reading.find(remit, detail.id)
    if as_json:
        say_json(detail.model_dump(mode="json") | as_data(review))
    else:
        show(reading.summary(review))
        say(*[f"Next: {command}"] if (command := next_command(review)) else [])
    return running.EXIT_CODES[detail.status] or int(review.state == "refused")


async def listed(remit: Remit, everything: bool) -> list[Review]:
    orphans = [await remit.find(run) for run in await Reviews(remit.database).uncaptured()]
    await asyncio.gather(*(reading.salvage(remit, mission) for mission in orphans))
    if everything:
        return await reading.pending(remit, ("pending", "refused", "landed", "discarded"))
    return await reading.pending(remit)


def write_patch(found: reading.Reading) -> int:
    """The stored bytes, and on stderr whatever keeps them from being the agent's work."""
    review = found.review
    if not found.patch:
        why = {"empty": "the agent changed nothing.", "discarded": f"{review.by} discarded it."}
        tell(one_line(f"run {review.id} has no patch: {why.get(review.state, review.refusal)}"))
        return 1
    sys.stdout.buffer.write(found.patch)
    if review.redacted:
        places = reading.named(review.redacted_at, 10)
        tell(one_line(f"This is not what the agent wrote: a secret was taken out of {places}."))
    if binary := tuple(change.path for change in review.changes if change.binary):
        tell(one_line(f"The patch lacks the binary content of {reading.named(binary)}."))
    if altered := hash_of(found.patch) != review.hash:
        tell(reading.ALTERED)
    return int(altered)


def ask(found: reading.Reading, author: str) -> str:
    """Shows the review, and returns what the person then types."""
    review = found.review
    show(found.lines)
    say("")
    if review.flagged:
        show([Line(one_line(f"Flagged: {reading.named(review.flagged)}"), "warning")])
    if author == NOBODY:
        show([Line("git has no identity here. Set user.name and user.email for yours.", "warning")])
    say(one_line(f"This lands {review.hash} on the new branch {review.branch}, as {author}."))
    # What was typed before the patch was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return input(f"Type the first {deciding.PREFIX_DIGITS} hex digits of the hash to land it: ")
    except (EOFError, KeyboardInterrupt, UnicodeDecodeError):
        tell("")
        return ""


def show(lines: Iterable[Line]) -> None:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR")
    colours = {} if plain else _COLOURS
    say(*(f"\x1b[{colours[s]}m{text}\x1b[0m" if s in colours else text for text, s in lines))


def as_data(review: Review) -> dict[str, Any]:
    branch = review.branch if review.commit else None
    return review.model_dump(mode="json") | {"branch": branch, "next": next_command(review)}


def next_command(review: Review) -> str | None:
    if review.state == "refused":
        return f"remit write discard {review.id}"
    return f"remit write review {review.id}" if review.state == "pending" else None
