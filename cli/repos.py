"""`--repo`, and getting a clone's changes back once it is gone."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from remit.cli.orders import Options, Order, read_order
from remit.cli.text import one_line, say, say_json, tell, visible
from remit.definitions.external import ExternalAgent
from remit.definitions.repos import DEFAULT_POOL, Repo, check_ref, remote_of
from remit.policies.problems import Invalid
from remit.store.clones import Clone, Clones
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit


def order_on(
    url: str | None, ref: str | None, given: Options, registered: list[ExternalAgent]
) -> Order:
    """Without `url`, it works in a directory of this host."""
    repo, pool = read_repo(url, ref, given.pool)
    return on_repo(read_order(Home.from_environment(), replace(given, pool=pool), registered), repo)


def read_repo(url: str | None, ref: str | None, pool: str | None) -> tuple[Repo | None, str | None]:
    """The repository and its pool, or neither."""
    if url is None:
        if ref is not None or pool is not None:
            raise Invalid("--ref and --pool are for a workspace that is cloned. Add --repo URL.")
        return None, None
    if url and ":" not in url.partition("/")[0] and os.path.isdir(url):
        url = os.path.realpath(url)
    repo = Repo(url=url.strip(), ref="HEAD" if ref is None else ref.strip())
    remote_of(repo.url)
    check_ref(repo.ref)
    if pool == "":
        raise Invalid("--pool is empty. Name a pool, or leave the option out.")
    return repo, pool or DEFAULT_POOL


def on_repo(order: Order, repo: Repo | None) -> Order:
    if repo and (hosted := order.agent.hosted) and hosted.config.cwd:
        raise Invalid(f'agent "{hosted.name}" works only in {hosted.config.cwd}. Leave out --repo.')
    return replace(order, repo=repo)


async def show_diff(remit: "Remit", prefix: str, as_json: bool) -> None:
    repo, clone = await _find(remit, prefix)
    if (patch := await Clones(remit.database).patch(clone.mission)) is None:
        state = "has no patch" if clone.ended else "has not ended"
        raise Invalid(
            f"mission {clone.mission} {state}. For its files as of its last snapshot, "
            f"run `remit mission checkout {clone.mission} DIR`."
        )
    if as_json:
        # As Python reads a file's name: a byte that is not UTF-8 becomes a lone surrogate.
        say_json({**_about(repo, clone), "patch": patch.decode(errors="surrogateescape")})
    elif not patch:
        tell("No changes.")
    elif sys.stdout.isatty():
        say(visible(patch.decode(errors="replace")).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()


async def check_out(remit: "Remit", prefix: str, directory: Path, as_json: bool) -> None:
    from remit.activities.clones.checkout import Checkout
    from remit.activities.clones.sources import source_of
    from remit.activities.limits import Unserved
    from remit.activities.sandbox.network import Guard
    from remit.activities.worktrees.git import GitError

    repo, clone = await _find(remit, prefix)
    if os.path.lexists(directory) or not directory.parent.is_dir():
        raise Invalid(f"{directory} exists, or its parent does not. Name a new directory.")
    saved = await Clones(remit.database).snapshot(clone.mission)
    snapshot = [one for one in saved if not _steers_git(one.path)]
    with tempfile.TemporaryDirectory(dir=directory.parent.resolve()) as scratch:
        checkout = Checkout("git", Path(scratch, "clone"), clone.commit)
        try:
            source = await source_of(repo, "git", None, Guard())
            await source.fetch(clone.commit, Path(scratch, "source"))
            checkout.create(Path(scratch, "source"), snapshot)
        except (GitError, Unserved) as error:
            raise Invalid(f"{repo} cannot be cloned: {error}.") from None
        checkout.path.rename(directory)
    if clone.lapse:
        tell(f"The snapshot is behind what the mission did: {visible(clone.lapse)}.")
    if as_json:
        say_json({**_about(repo, clone), "directory": str(directory), "behind": clone.lapse})
    else:
        say(one_line(f"checked out mission {clone.mission} in {directory}"))


async def _find(remit: "Remit", prefix: str) -> tuple[Repo, Clone]:
    """A child's is that of its whole family."""
    mission = await remit.find(prefix)
    charter = await remit.missions.charter(mission.id)
    if not charter.repo:
        where = f"`remit write review {mission.id}`" if charter.writes else charter.workspace
        raise Invalid(f"mission {mission.id} was fired without --repo. See {where}.")
    first = charter.ancestors[0].mission if charter.ancestors else mission.id
    clone = await Clones(remit.database).get(first)
    if not clone or clone.state == "cloning":
        raise Invalid(f"mission {first} has made no clone. See `remit mission show {first}`.")
    return charter.repo, clone


def _steers_git(path: str) -> bool:
    """Here git runs unconfined, and the disk may take `.git/CONFIG` for `.git/config`."""
    from remit.activities.clones.files import SEALED

    if SEALED.match(folded := path.casefold()):
        return True
    first, *rest = folded.split("/")
    return ".git" in rest or (first == ".git" and (path[:4] != first or rest[:1] == ["modules"]))


def _about(repo: Repo, clone: Clone) -> dict[str, str]:
    return {"mission": clone.mission, "repo": repo.url, "ref": repo.ref, "commit": clone.commit}
