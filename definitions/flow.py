"""A chain's control flow. It is all that a workflow needs, and it holds no prompt."""

from collections.abc import Sequence

from remit.definitions.chain import Branch, Chain, Handler, Task
from remit.definitions.templates import edges_read, variables_read
from remit.policies.frozen import Frozen


class Retries(Frozen):
    """A `retry_policy` with its durations read: all are seconds."""

    max_attempts: int
    initial_backoff: float
    max_backoff: float
    jitter: float
    rate_limit_min_wait: float
    fallback_model_id: str
    fallback_after: int


class Step(Frozen):
    handler: Handler
    input_var: str = ""
    prepares: bool = False
    """The input is rendered or trimmed before the handler sees it."""
    prints: bool = False
    reads: tuple[str, ...] | None = ()
    """The variables that its templates use. None is all of them."""
    toolless: bool = False
    timeout: float = 0
    retries: int = 0
    retry_policy: Retries | None = None
    on_failure: str = ""
    branches: tuple[Branch, ...] = ()


class Flow(Frozen):
    first: str
    steps: dict[str, Step]
    counted: tuple[str, ...] = ()
    """The edges whose count something uses."""
    debug: bool = False


def flow_of(chain: Chain) -> Flow:
    counted: set[str] = set()
    for task in chain.tasks:
        counted.update(branch.edge for branch in task.transition.branches if branch.edge)
        texts = (task.system_instruction, task.prompt_template, task.output_template, task.print)
        counted.update(*map(edges_read, texts))
    steps = {task.id: _step_of(task) for task in chain.tasks}
    return Flow(
        first=chain.tasks[0].id, steps=steps, counted=tuple(sorted(counted)), debug=chain.debug
    )


def first_match(branches: Sequence[Branch], token: str) -> int | None:
    return next((n for n, branch in enumerate(branches) if branch.matches(token)), None)


def _step_of(task: Task) -> Step:
    prompt, printed = variables_read(task.prompt_template), variables_read(task.print)
    policy = task.execute_config.retry_policy
    return Step(
        handler=task.handler,
        input_var=task.input_var,
        prepares=bool(task.prompt_template or task.input_max_bytes),
        prints=bool(task.print),
        reads=None if prompt is None or printed is None else tuple(sorted(prompt | printed)),
        toolless=task.handler == "chat_completion" and not task.execute_config.tools,
        timeout=task.timeout,
        retries=task.retry_on_failure,
        retry_policy=Retries(**dict(policy)) if policy.max_attempts > 1 else None,
        on_failure=task.transition.on_failure,
        branches=task.transition.branches,
    )
