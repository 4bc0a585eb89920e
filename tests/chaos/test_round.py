import pytest

from tests.chaos.blows import KINDS
from tests.chaos.enclosure import enclosed
from tests.chaos.round import play
from tests.chaos.stories import STORIES


@pytest.mark.long
def test_every_promise_holds_through_one_fault_of_each_kind(tmp_path):
    # This seed draws no long pause.
    result = enclosed(tmp_path, play, 30, len(STORIES), len(KINDS), KINDS, True)
    assert result["faults"] == []
    assert (set(result["blows"]), set(result["missions"])) == (set(KINDS), set(STORIES))
    assert set(result["answers"]) == {"permission", "question", "outcome_unknown"}


@pytest.mark.long
def test_without_the_journal_the_check_finds_a_repeated_effect(tmp_path):
    [fault] = enclosed(tmp_path, play, 1, 1, 0, KINDS, False)["faults"]
    assert fault.startswith("repeated with no ask: held ran 2 times")
