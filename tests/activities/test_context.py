import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.models.context import fitted, label_for
from remit.definitions.messages import Message, ToolCall
from remit.store.transcripts import Addition, History, count_tokens


def exchange(size, count):
    calls = tuple(ToolCall(id=str(n), name="t", arguments="{}") for n in range(count))
    results = (Message(role="tool", call_id=call.id, content="r" * size) for call in calls)
    return Message(role="assistant", content="a" * size, calls=calls), *results


ROUNDS = st.lists(
    st.builds(exchange, st.integers(0, 400), st.integers(0, 3)), min_size=1, max_size=40
)


@given(ROUNDS, st.integers(600, 3000))
def test_shifting_fits_the_limit_and_keeps_the_task_the_newest_and_whole_pairs(rounds, limit):
    task = Message(role="user", content="the task")
    additions = [Addition(instruction=("chat", "Be brief."), messages=(task,))]
    history = History().extended(*additions)
    for messages in rounds:
        additions.append(Addition(messages=messages))
        history = history.extended(additions[-1])
        additions.append(fitted(history, limit, shift=True, squeeze=0))
        history = history.extended(additions[-1])

        assert history.tokens <= limit
        assert history.message_tokens == count_tokens(history.messages)
        assert history.whole[:2] == (Message(role="system", content="Be brief."), task)
        assert history.messages[1].role == "assistant"
        assert history.messages[-len(messages) :] == messages
    assert History().extended(*additions) == history, "as it is read back from the store"


@pytest.mark.parametrize(
    ("answer", "label"),
    [(" Fix\n", "fix"), ("I would fix it", "fix"), ("a prefix", "prefix"), ("neither", "neither")],
)
def test_a_route_finds_its_label(answer, label):
    assert label_for(answer, ["fix", "prefix"]) == label
