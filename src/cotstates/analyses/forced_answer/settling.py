"""When the model knew its answer, in hindsight.

A point is settled when its forced answer and all later ones are the trace's final answer. Some
forced answers are cut off or cannot be read, so each interval covers both extremes: that all of
those agree with the final answer, and that none does.

Where the points are several steps apart, tokens count from the first settled point, though the
answer may have settled at any step since the one before.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence, left_out, measured, warning, withheld
from cotstates.analyses.forced_answer.forcing import ForcedAnswers
from cotstates.analyses.interventions import MANY_UNGRADED
from cotstates.analyses.interventions.points import Points
from cotstates.arrays import Bools, Floats, Ints
from cotstates.stats.estimate import Estimate
from cotstates.stats.estimators import (
    DIFFERENCE_BOUNDS,
    bootstrap_means,
    bounded_mean,
    few_questions_differ,
    manski_share,
    widened,
)
from cotstates.stats.resampling import count_questions, enough_questions
from cotstates.traces.complete import mostly_finished, too_few_finished
from cotstates.traces.grading.grade import equivalence_classes

POSITION_BINS = 10
_ACCURACIES = ("no_reasoning_accuracy", "full_reasoning_accuracy", "reasoning_gain")
_SETTLING = (
    "settled_token_share",
    "control_settled_token_share",
    "settled_tokens",
    "settled_step",
    "unresolved_token_share",
)


def measure_settling(forced: ForcedAnswers, states: Ints, seed: int) -> Evidence:
    """The tables `forced` and `settling`, and their metrics. `states` is for the whole corpus."""
    points = forced.points
    counted = forced.is_usable & [bool(trace.extracted_answer) for trace in points.traces]
    for span in points.spans:
        # A model may decline to answer at first, and to drop those would drop the late settlers.
        unclear = np.trim_zeros(~forced.is_unclear[span], "f") == 0
        counted[span] &= len(unclear) > 0 and unclear.mean() <= 0.5
    finals = [
        points.traces[span.start].extracted_answer if counted[span.start] else None
        for span in points.spans
    ]
    settled = _settled(forced, finals)
    table = points.table().assign(
        text=forced.texts,
        answer=pd.array(forced.whole_answers, dtype="string"),
        correct=pd.Series(forced.outcomes).astype("boolean"),
        settled=pd.Series(settled[0], dtype="boolean").where(counted),
        n_tokens=forced.n_tokens,
        truncated=forced.is_cut,
        missing=forced.is_lost & ~forced.is_cut,
    )
    evidence = Evidence(tables={"forced": table}) | measured(n_forced_traces=len(finals))
    evidence |= _warn_of_ungraded(forced)
    if not mostly_finished(*forced.n_finished_and_cut_off):
        reason = too_few_finished(*forced.n_finished_and_cut_off)
        return evidence | left_out([*_ACCURACIES, *_SETTLING], reason)
    evidence |= _accuracies(forced)
    if not enough_questions(points.question, counted):
        n = count_questions(points.question, counted)
        what = "questions with a finished trace whose answers can be read"
        return evidence | withheld(_SETTLING, n, what)
    control = _settled(forced, _of_other_questions(finals, points))
    return evidence | _settling(points, counted, settled, control, states, seed)


def _settling(
    points: Points, counted: Bools, settled: Bools, control: Bools, states: Ints, seed: int
) -> Evidence:
    """The share of tokens after settling: in all, for the control, and by state."""
    corpus, (rows, ends) = points.corpus, points.steps_passed
    rows, ends = rows[counted[ends]], ends[counted[ends]]
    questions, sizes = points.question[ends], corpus.n_tokens[rows]

    def comes_after(is_settled: Bools) -> Bools:
        """For each step, whether a settled point stands between it and the trace's first step."""
        return np.asarray((is_settled & points.follows_step)[ends - 1])

    def share_after(scenarios: Bools) -> Estimate:
        observed, least, most = (
            bounded_mean(questions, comes_after(each), sizes) for each in scenarios
        )
        return widened(observed, least.low, most.high)

    after = comes_after(settled[0])
    leads_to_first = settled[0][ends] & ~after
    is_first = leads_to_first & (corpus.position[rows] == points.step[ends])
    _, firsts, trace = np.unique(points.trace[ends], return_index=True, return_inverse=True)
    by_trace = [np.bincount(trace, sizes * comes_after(each)).astype(float) for each in settled]
    evidence = measured(
        settled_token_share=share_after(settled),
        control_settled_token_share=share_after(control),
        settled_tokens=_tokens_after(questions[firsts], by_trace, seed),
    )
    may_come_after = leads_to_first & (corpus.position[rows] > points.step[ends - 1] + 1)
    evidence |= measured(unresolved_token_share=sizes[may_come_after].sum() / sizes.sum())
    if enough_questions(questions, is_first):
        steps = corpus.position[rows][is_first]
        (mean_step,) = bootstrap_means(questions[is_first], [steps], seed)
        evidence |= measured(settled_step=mean_step)
    else:
        n = count_questions(questions, is_first)
        evidence |= withheld(["settled_step"], n, "questions whose answer settles")
    position = (corpus.tokens_so_far[rows] - sizes / 2) / points.last_tokens[ends]
    steps = pd.DataFrame({"question": questions, "n_tokens": sizes, "state": states[rows]}).assign(
        after=after,
        # Of several steps between two points, any may be the one.
        is_first=is_first & (points.n_new_steps[ends] == 1),
        expected=_by_position(after, position, sizes),
    )
    by_state = [_state_row(steps, state, seed) for state in np.unique(states[rows])]
    return evidence | Evidence(tables={"settling": pd.DataFrame(by_state)})


def _tokens_after(questions: Ints, by_trace: Sequence[Floats], seed: int) -> Estimate:
    """A trace's mean. `by_trace` has the counts as observed, at their least and at their most."""
    observed, least, most = bootstrap_means(questions, by_trace, seed)
    return widened(observed, least.value, least.low, most.value, most.high)


def _settled(forced: ForcedAnswers, finals: Sequence[str | None]) -> Bools:
    """(3, n_points) where this forced answer and all later ones are the trace's entry in `finals`.

    The rows pass over the unclear answers, take them to differ, and take them to agree.
    """
    settled = np.zeros((3, len(forced.texts)), bool)
    for span, final in zip(forced.points.spans, finals, strict=True):
        if final is not None:
            numbers = equivalence_classes(
                [final, *forced.whole_answers[span]], forced.points.traces[span.start]
            )
            agrees = np.array(numbers[1:]) == 0
            least, most = (
                np.logical_and.accumulate(each[::-1])[::-1]
                for each in (agrees, agrees | forced.is_unclear[span])
            )
            settled[:, span] = np.logical_or.accumulate(most & agrees), least, most
    return settled


def _of_other_questions(finals: Sequence[str | None], points: Points) -> list[str | None]:
    """The control's final answers. With few possible ones, a trace settles on some by chance."""
    questions = [points.question[span.start] for span in points.spans]
    first = {q: final for q, final in reversed(list(zip(questions, finals, strict=True))) if final}
    order = sorted(first)
    following = dict(zip(order, order[1:] + order[:1], strict=True))
    return [first[following[q]] if q in following else None for q in questions]


def _warn_of_ungraded(forced: ForcedAnswers) -> Evidence:
    unread = np.array([answer is None for answer in forced.whole_answers]) & ~forced.is_lost
    if max(unread.mean(), forced.is_cut.mean()) <= MANY_UNGRADED:
        return Evidence()
    return warning(
        f"Of the forced answers, {forced.is_cut.mean():.0%} were cut off in their first line and "
        f"{unread.mean():.0%} cannot be read. Try another intervention.cue, or a higher "
        "intervention.max_new_tokens."
    )


def _accuracies(forced: ForcedAnswers) -> Evidence:
    """Before any step, after the last, and their difference, each within Manski's bounds."""
    points, counted = forced.points, forced.is_graded & forced.is_finished
    if not forced.is_graded.any():
        return left_out(_ACCURACIES, "no trace has a gold answer")
    questions = points.question[points.is_last & counted]
    first, last = (forced.outcomes[at & counted] for at in (points.step == 0, points.is_last))
    before, after = manski_share(questions, first), manski_share(questions, last)
    low, high = (
        bounded_mean(
            questions,
            np.nan_to_num(last, nan=x) - np.nan_to_num(first, nan=1 - x),
            None,
            DIFFERENCE_BOUNDS,
        )
        for x in (0, 1)
    )
    n_paired = count_questions(questions, ~np.isnan(last - first))
    gain = Estimate(after.value - before.value, low.low, high.high, n_questions=n_paired)
    found = before, after, gain
    evidence = Evidence()
    for name, estimate, values in zip(_ACCURACIES, found, (first, last, last - first), strict=True):
        if not enough_questions(questions, is_known := ~np.isnan(values)):
            what = "questions with a finished trace whose forced answer is right or wrong"
            evidence |= withheld([name], count_questions(questions, is_known), what)
        elif np.isnan(estimate.value):
            evidence |= left_out([name], "most of its forced answers are neither right nor wrong")
        else:
            evidence |= measured(**{name: estimate})
    return evidence


def _by_position(after: Bools, position: Floats, sizes: Ints) -> Floats:
    """For each step, the share of tokens after settling among all steps as far along."""
    _, bins = np.unique((position * POSITION_BINS).astype(int), return_inverse=True)
    return np.asarray((np.bincount(bins, sizes * after) / np.bincount(bins, sizes))[bins])


def _state_row(steps: pd.DataFrame, state: int, seed: int) -> dict[str, float]:
    own = steps[steps["state"] == state]
    questions, sizes, after, expected = (
        own[name].to_numpy() for name in ("question", "n_tokens", "after", "expected")
    )
    observed = bounded_mean(questions, after, sizes)
    by_position, excess = bootstrap_means(questions, [expected, after - expected], seed, sizes)
    if few_questions_differ(questions, after):
        excess = widened(
            excess, observed.low - by_position.value, observed.high - by_position.value
        )
    return {
        "state": state,
        "n_tokens": sizes.sum(),
        "n_settling_here": own["is_first"].sum(),
        **observed.columns("after_share"),
        "expected_share": by_position.value,
        **excess.columns("excess"),
        **_share_of(state, steps[steps["after"]]).columns("share_after"),
        **_share_of(state, steps[~steps["after"]]).columns("share_before"),
    }


def _share_of(state: int, steps: pd.DataFrame) -> Estimate:
    """The state's share of these steps' tokens."""
    questions, states, sizes = (
        steps[name].to_numpy() for name in ("question", "state", "n_tokens")
    )
    return bounded_mean(questions, states == state, sizes) if len(steps) else Estimate()
