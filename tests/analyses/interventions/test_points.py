"""Which traces an intervention is made on."""

from collections import Counter
from itertools import compress, pairwise

import pytest

from cotstates import Trace
from cotstates.analyses.interventions.points import select_traces

TRACES = [Trace(question=f"q{n}", group=group) for n in range(30) for group in ("first", "second")]


def chosen(traces, n, seed=0, needs_answer=False):
    return list(compress(traces, select_traces(traces, n, seed, needs_answer=needs_answer)))


def test_every_question_has_a_turn_before_any_has_two():
    traces = [Trace(question=q, answer=None if q == "c" else "1") for q in "aaaaaaabbc"]
    assert [t.question for t in chosen(traces, 5)] == list("aabbc")
    assert [t.question for t in chosen(traces, 4, needs_answer=True)] == list("aabb")
    assert len(chosen(traces, 99)) == 10 and len(chosen(traces, None, needs_answer=True)) == 9


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_is_spread_over_groups_and_questions_at_once(seed):
    some = chosen(TRACES, 24, seed)
    assert Counter(t.group for t in some) == {"first": 12, "second": 12}
    assert len({t.question for t in some}) == 24


def test_the_choice_follows_the_seed_and_not_the_file():
    assert set(chosen(TRACES, 8)) == set(chosen(TRACES[::-1], 8)) != set(chosen(TRACES, 8, seed=1))


def test_a_smaller_choice_is_part_of_a_larger():
    choices = [set(chosen(TRACES, n)) for n in range(1, 61)]
    assert all(smaller < larger for smaller, larger in pairwise(choices))
