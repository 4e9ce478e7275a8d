"""The search for the strongest push that leaves the text fluent."""

import pytest

from cotstates.analyses.steering.fluency import SCORED_CHARACTERS, _opening
from cotstates.analyses.steering.pilot import is_fluent, repeat_share, strongest_fluent
from cotstates.errors import CotstatesError
from cotstates.traces.records import Trace


@pytest.mark.parametrize("breaks_at", [0.13, 0.2, 0.4, 0.6, 0.9, 1.2, 1.9, 2.1, 3.5, 7, 11])
def test_the_strength_is_near_the_edge_with_room_to_spare(breaks_at):
    rounds = []

    def are_fluent(sizes):
        rounds.append(sizes)
        return [size < breaks_at for size in sizes]

    assert 4 / 3 <= breaks_at / strongest_fluent(are_fluent) <= 2 and len(rounds) <= 3


def test_a_strength_that_passes_above_one_that_fails_is_not_taken():
    assert strongest_fluent(lambda sizes: [size != 1 for size in sizes]) == 0.5


def test_a_vector_that_always_garbles_is_refused():
    with pytest.raises(CotstatesError, match=r"even a strength of 0\.125 garbled"):
        strongest_fluent(lambda sizes: [False] * len(sizes))


@pytest.mark.parametrize(
    "fault",
    [{"logprob": -1.0}, {"logprob": float("nan")}, {"repeat_share": 0.4}, {"n_tokens": 100}],
)
def test_text_that_is_unlikely_repeats_itself_or_breaks_off_is_not_fluent(fault):
    plain = {"logprob": -0.5, "repeat_share": 0.1, "n_tokens": 600}
    assert is_fluent(plain | {"logprob": -0.7}, plain) and not is_fluent(plain | fault, plain)


def test_repeats_count_within_a_trace_only():
    assert repeat_share([range(50), range(50), []]) == 0
    assert repeat_share([[1, 2] * 11 + [1]]) == 0.9


@pytest.mark.parametrize("word", ["seven ", "x"])
def test_only_the_opening_of_a_long_trace_is_scored(word):
    text = _opening(Trace(question="?", response=word * 9000, token_ids=(1, 2))).response
    assert 0.9 * SCORED_CHARACTERS < len(text) <= SCORED_CHARACTERS and text.endswith(word.strip())
