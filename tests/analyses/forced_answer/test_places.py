"""Where answers are forced in long traces and in thinking, and what follows for the figures."""

import numpy as np
import pytest

from cotstates.analyses.forced_answer.early_exit import score_early_exit
from cotstates.analyses.forced_answer.forcing import _prefix
from cotstates.analyses.forced_answer.places import choose_places, uses_hindsight
from cotstates.analyses.forced_answer.settling import measure_settling
from cotstates.errors import CotstatesError
from cotstates.interventions.settings import Answer
from tests.analyses.interventions import known


def places_of(texts, places="auto"):
    return choose_places(known.points_in([texts]), places).step.tolist()


def test_a_short_trace_is_forced_after_every_step():
    assert places_of(["step. "] * 51) == list(range(52))
    assert places_of(known.thinking(12, reply=5)) == list(range(13))


@pytest.mark.parametrize("paragraph", [1, 4, 10_000])
def test_the_places_of_long_thinking_are_bounded_and_owe_nothing_to_its_length(paragraph):
    long, longest = (places_of(known.thinking(n, paragraph)) for n in (1000, 3276))
    assert long[-1] == 1000 and len(long) < 46 and len(longest) < 54
    assert long[:-1] == longest[: len(long) - 1]
    gaps = np.diff(long)[13:]
    assert (gaps <= 0.3 * np.array(long[13:-1]) + 1).all()
    if paragraph == 4:
        assert not any(step % 4 for step in long[15:])


def test_places_may_be_steps_paragraphs_or_a_number():
    texts = known.thinking(40, 8)
    assert places_of(texts, "steps") == list(range(41))
    assert places_of(texts, "paragraphs") == [0, 8, 16, 24, 32, 40]
    assert places_of(texts, 4) == [0, 10, 20, 30, 40]
    assert places_of(["One.", "\n\nTwo.", "\nThree.\n", "\nFour. ", "Five."], "paragraphs") == [
        0,
        1,
        3,
        5,
    ]
    with pytest.raises(CotstatesError, match=r"intervention\.places"):
        Answer(places="sentences")


def test_places_that_give_the_length_away_score_no_rule_for_stopping():
    points = known.points_in([known.thinking(400)])
    for places, is_hindsight in ((8, True), (400, False), ("auto", False)):
        assert uses_hindsight(choose_places(points, places), places) == is_hindsight


@pytest.mark.parametrize(
    ("texts", "last"),
    [
        (["<think>\nOne. ", "Two.\n", "</think>\n\n", "It is 7."], 2),
        (["<think>\nOne. ", "Two.\n", "</think>\n\nSo. ", "It is 7."], 2),
        (["One. ", "Two.\n</think>\nIt is 7. ", "Done."], 2),
        (["<think>\n\n</think>\nOne. ", "Two. ", "It is 7."], 3),
        (["<think>\nOne. ", "Two. ", "Three"], 3),
    ],
)
def test_no_forced_answer_sees_the_reply_after_the_thinking(texts, last):
    points = choose_places(known.points_in([texts]), "auto")
    assert points.step[-1] == last
    trace, end, cue = _prefix(points.traces[-1], points.offsets[-1], "So")
    given = trace.response[:end] + cue
    assert given.count("</think>") == 1 and "Two" in given
    assert ("It is 7" in given) == ("<think>\n\n</think>" in given)


def measured(points, knows, states=None):
    """The model gives its final answer from step `knows` on, and before that always a new one."""
    answers = list(map(str, np.where(points.step >= knows[points.trace], 7, 100 + points.step)))
    forced = known.forced_of(points, answers)
    states = np.zeros(points.corpus.n_steps, int) if states is None else states
    return measure_settling(forced, states, 0) | score_early_exit(forced, 0)


def test_the_reply_is_neither_after_settling_nor_saved():
    points = choose_places(known.points_in([known.thinking(10, reply=30)] * 6), "auto")
    states = np.tile([0] * 5 + [1] * 5 + [2] * 30, 6)
    found = measured(points, np.full(6, 4), states)
    assert found.metrics["settled_token_share"] == pytest.approx(0.6)
    assert found.metrics["settled_tokens"] == 60 and found.metrics["unresolved_token_share"] == 0
    table = found.tables["settling"]
    assert table["share_after"].tolist() == pytest.approx([1 / 6, 5 / 6])
    assert table["share_before"].tolist() == [1, 0]
    # Three agree at step 6, and six forced answers cost a token each.
    assert found.tables["early_exit"]["tokens_saved"][1] == pytest.approx(1 - 0.66)


@pytest.mark.parametrize("places", ["auto", "paragraphs", 5])
def test_sparse_places_never_overstate_and_say_by_how_much_they_may_fall_short(places):
    rng = np.random.default_rng(0)
    lengths = rng.integers(100, 600, 12)
    every = known.points_in([known.thinking(n, 7) for n in lengths])
    points = choose_places(every, places)
    for knows in (rng.integers(1, lengths), points.step[np.roll(points.is_last, -2)] + 1):
        truth = (lengths - knows).sum() / lengths.sum()
        found = measured(points, knows).metrics
        share, most = found["settled_token_share"], found["unresolved_token_share"]
        assert share < truth <= share + most + 1e-9
    assert truth == pytest.approx(share + most)  # each settled just after a place
    assert found["settled_tokens"] == pytest.approx(share * 10 * lengths.mean())


def test_a_rule_that_stops_on_a_wrong_answer_is_shown_to_lose_accuracy():
    points = known.points_of([12] * 20)
    answers = list(map(str, np.where(points.step > 8, 7, 1)))
    row = score_early_exit(known.forced_of(points, answers), 0).tables["early_exit"].iloc[1]
    assert row["accuracy_change"] == -1 and row["accuracy_change_high"] < -0.5
