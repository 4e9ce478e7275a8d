"""When the model knew its answer: what it says if it must answer at each place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cotstates.arrays import Bools, Floats, Ints
from cotstates.evidence.pieces import Evidence, left_out, measured, warning
from cotstates.interventions.estimates import Estimate, means, with_estimates
from cotstates.interventions.points import Points
from cotstates.traces.grading.same import numbered

PLACE_BINS = 10
MANY = 0.1
"""The share of cut-off or unreadable answers above which a run warns."""
_ACCURACIES = ("no_reasoning_accuracy", "full_reasoning_accuracy", "reasoning_gain")
_SHARES = ("settled_token_share", "control_settled_token_share")


@dataclass(frozen=True, kw_only=True, eq=False)
class Forced:
    """A row for each place."""

    points: Points
    texts: Sequence[str]
    answers: Sequence[str | None]
    """What the grader read."""
    is_right: Bools
    """False too where nothing was read, or where there is no gold answer."""
    n_tokens: Ints
    """The cue's and the answer's."""
    is_cut: Bools
    """Whether the limit on tokens came within the answer's first line."""

    @property
    def is_graded(self) -> Bools:
        return np.array([trace.answer is not None for trace in self.points.traces])


def settle(forced: Forced, states: Ints, k: int, seed: int) -> Evidence:
    """`states` has a row for each step of the corpus."""
    points = forced.points
    finals = [points.traces[span.start].extracted_answer for span in points.spans]
    has_final = np.array([bool(trace.extracted_answer) for trace in points.traces])
    settled = _settled(forced, finals)
    table = points.table().assign(
        text=forced.texts,
        answer=pd.array(list(forced.answers), dtype="string"),
        correct=pd.Series(forced.is_right, dtype="boolean").where(forced.is_graded),
        settled=pd.Series(settled, dtype="boolean").where(has_final),
        n_tokens=forced.n_tokens,
        truncated=forced.is_cut,
    )
    evidence = Evidence(tables={"forced": table}) | _accuracies(forced, seed)
    unread = table["answer"].isna().mean()
    if max(unread, forced.is_cut.mean()) > MANY:
        evidence |= warning(
            f"Of the forced answers, {forced.is_cut.mean():.0%} were cut off in their first line "
            f"and may be misread, and {unread:.0%} give no answer that can be read. Raise "
            "intervention.max_new_tokens, or try another intervention.cue."
        )
    n_without = finals.count(None)
    evidence |= measured(n_forced_traces=len(finals))
    if n_without == len(finals):
        return evidence | left_out(_SHARES, "no trace has a final answer that can be read")
    if n_without:
        evidence |= warning(
            f"{n_without} of {len(finals)} traces were cut off or have no answer that can be "
            "read, so they cannot settle and are left out of settled_token_share."
        )
    counted = has_final[points.follows_step]
    rows, questions = points.rows[counted], points.question[points.follows_step][counted]
    sizes = points.corpus.n_tokens[rows]
    after, by_chance = (
        _comes_after(points, each)[counted]
        for each in (settled, _settled(forced, _of_other_questions(finals, points)))
    )
    evidence |= with_estimates(_SHARES, means(questions, [after, by_chance], seed, sizes))
    is_first = settled[points.follows_step][counted] & ~after
    if is_first.any():
        steps = points.corpus.position[rows][is_first]
        evidence |= with_estimates(["settled_step"], means(questions[is_first], [steps], seed))
    steps = pd.DataFrame({"question": questions, "n_tokens": sizes, "state": states[rows]}).assign(
        after=after, is_first=is_first, expected=_by_place(after, points.corpus.place[rows], sizes)
    )
    by_state = [_state_row(steps, state, seed) for state in range(k) if state in states[rows]]
    return evidence | Evidence(tables={"settling": pd.DataFrame(by_state)})


def _settled(forced: Forced, finals: Sequence[str | None]) -> Bools:
    """Where this forced answer and all later ones are the trace's entry in `finals`."""
    settled = np.zeros(len(forced.texts), bool)
    for span, final in zip(forced.points.spans, finals, strict=True):
        numbers = numbered([final, *forced.answers[span]], forced.points.traces[span.start])
        settled[span] = np.logical_and.accumulate(np.array(numbers[:0:-1]) == 0)[::-1]
    return settled


def _of_other_questions(finals: Sequence[str | None], points: Points) -> list[str | None]:
    """With few possible answers, a trace settles on some answer by chance."""
    questions = [points.question[span.start] for span in points.spans]
    first = {q: final for q, final in reversed(list(zip(questions, finals, strict=True))) if final}
    order = sorted(first)
    following = dict(zip(order, order[1:] + order[:1], strict=True)) if len(order) > 1 else {}
    return [first[following[q]] if q in following else None for q in questions]


def _comes_after(points: Points, settled: Bools) -> Bools:
    """For each step, whether an earlier step of its trace is settled."""
    return np.roll(settled & points.follows_step, 1)[points.follows_step]


def _accuracies(forced: Forced, seed: int) -> Evidence:
    points, graded = forced.points, forced.is_graded
    if not graded.any():
        return left_out(_ACCURACIES, "no trace has a gold answer")
    first, last = (forced.is_right[at & graded] * 1.0 for at in (points.step == 0, points.is_last))
    questions = points.question[points.is_last & graded]
    return with_estimates(_ACCURACIES, means(questions, [first, last, last - first], seed))


def _by_place(after: Bools, place: Floats, sizes: Ints) -> Floats:
    """For each step, the share of tokens after settling among all steps as far along."""
    _, bins = np.unique((place * PLACE_BINS).astype(int), return_inverse=True)
    return np.asarray((np.bincount(bins, sizes * after) / np.bincount(bins, sizes))[bins])


def _state_row(steps: pd.DataFrame, state: int, seed: int) -> dict[str, float]:
    own = steps[steps["state"] == state]
    after, expected = own["after"].to_numpy(), own["expected"].to_numpy()
    share, by_place, excess = means(
        own["question"].to_numpy(),
        [after, expected, after - expected],
        seed,
        own["n_tokens"].to_numpy(),
    )
    if after.all() or not after.any():  # resampling cannot show how sure that is
        share, excess = Estimate(share.value), Estimate(excess.value)
    return {
        "state": state,
        "n_tokens": own["n_tokens"].sum(),
        "n_settling_here": own["is_first"].sum(),
        **share.named("after_share"),
        "expected_share": by_place.value,
        **excess.named("excess"),
    }
