"""What a run found of where traces go wrong. Each sentence says only what an interval supports."""

import math
from collections.abc import Iterator

import numpy as np

from cotstates.arrays import Bools
from cotstates.display.declarations import Row, SmallTable, rows
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate

CHANCE = 0.5
CLOSE = 0.05
"""Two shares that differ by no more are about the same, in a sentence."""
RISK_MODELS = {
    "longest": "The longest step",
    "least_likely": "The least likely step",
    "writer": "Only its model and group: a control",
    "position": "Position",
    "length_alone": "Length alone",
    "length": "Length, the longest step's and the question's",
    "logprobs": "With log-probabilities too",
    "baseline": "With cues in the text too: the baseline",
    "states": "Baseline and states",
    "vectors": "Baseline and vectors",
    "all": "Baseline, states and vectors: the risk",
}
STEP_RULES = RISK_MODELS | {"length": "Position and length"}
RISK_GAINS_OVER = {
    "length": "the row above",
    "logprobs": "the row above",
    "baseline": "the baseline",
}
SCOPES = {"overall": "All traces", "within": "Within a question"}
SELECTION_RULES = {
    "random": "A random one",
    "shortest": "The shortest",
    "likeliest": "The likeliest",
    "lowest_risk": "The lowest risk",
    "majority": "Majority vote",
    "weighted_vote": "Vote weighted by risk",
    "oracle": "Oracle",
}
_IN_A_SENTENCE = {
    "random": "a random one",
    "shortest": "the shortest",
    "lowest_risk": "the lowest risk",
    "majority": "the majority vote",
    "weighted_vote": "the vote weighted by risk",
}


def risk_findings(run: Result) -> list[Finding]:
    """What was found comes first, and then what qualifies it or adds to it."""
    found = [*_failure(run), *_first_error(run), *_within_question(run), *_selection(run)]
    if not found and "failure_auroc" in run.omitted:
        return [Finding("Risk is not measured: {reason}.", reason=run.omitted["failure_auroc"])]
    return [*found, *_early(run), *_error_states(run), *_writers(run)]


def rivals_table(run: Result) -> SmallTable | None:
    """Risk beside the simple signs that it has to beat."""
    columns = {}
    if "failure" in run.tables:
        by_model = _by_model(run, "failure").items()
        aurocs = {model: f"{Estimate.read(row, 'auroc'):.2f}" for model, row in by_model}
        columns["Tells wrong from right (AUROC)"] = aurocs
    if "first_error" in run.tables:
        by_model = _by_model(run, "first_error").items()
        found = {model: f"{Estimate.read(row, 'accuracy'):.0%}" for model, row in by_model}
        columns["Finds the first wrong step"] = found
    titles = {"all": "Risk", "baseline": "The baseline"}
    titles |= {model: RISK_MODELS[model] for model in ("length_alone", "longest")}
    cells = [
        [title, *(column.get(model, "") for column in columns.values())]
        for model, title in titles.items()
        if any(model in column for column in columns.values())
    ]
    return SmallTable(["", *columns], cells) if cells else None


def first_errors(state: int | None = None) -> Steps:
    """The steps that the file marks as the first wrong ones."""

    def are_marked(run: Result) -> Bools:
        return np.broadcast_to(run.steps.get("is_first_error", False), len(run.steps))

    return Steps(state=state, where=are_marked, called="first wrong steps")


def _failure(run: Result) -> Iterator[Finding]:
    if "failure_auroc" not in run.metrics:
        return
    auroc, rivals = run.estimate("failure_auroc"), _by_model(run, "failure")
    tells = auroc.is_above(CHANCE)
    baseline = Finding(
        "a baseline that also knows log-probabilities and cues in the text ({auroc:.2f})",
        auroc=run.metrics["failure_baseline_auroc"],
    )
    alone = rivals.get("length_alone", {})
    length = Finding("length alone ({auroc:.2f})", auroc=alone.get("auroc"))
    gain = run.estimate("failure_gain")
    # A held-out AUROC far under 0.5 is noise, and a lead over that is none.
    beats_length = tells and _risk_beats(alone) and _risk_beats(rivals["length"])
    if not alone:  # a run of 0.1.0 did not set risk against it
        is_better = tells and gain.is_above()
        against = "It beats {baseline}." if is_better else "It is not shown to beat {baseline}."
    elif tells and gain.is_above():
        against = "It beats {length} and {baseline}: states and vectors add {gain}."
        if not beats_length:
            against = "It beats {baseline} by {gain}, but is not shown to beat {length}."
    elif beats_length:
        against = "It beats {length}, but is not shown to beat {baseline}, so states and vectors "
        against += "may add nothing."
    else:
        against = "It is not shown to beat {length}, or {baseline}."
    yield Finding(
        "Risk, the estimated chance that a trace is wrong, {verb} wrong answers from right on "
        "unseen questions: its AUROC is {auroc}, where 0.5 is a coin toss. " + against,
        verb="tells" if tells else "is not shown to tell",
        auroc=_ranged(auroc),
        length=length,
        baseline=baseline,
        gain=_ranged(gain),
        steps=[Steps(outcome=outcome, order="highest") for outcome in ("wrong", "right")],
    )


def _within_question(run: Result) -> Iterator[Finding]:
    if "failure_auroc" not in run.metrics:
        return
    within, gain = (run.estimate(f"within_question_{name}") for name in ("auroc", "gain"))
    if within.is_above(CHANCE):
        yield Finding(
            "Risk knows more than which questions are hard: among the samples of one question its "
            "AUROC is {auroc}. That {verb} the baseline's {baseline:.2f}.",
            auroc=_ranged(within),
            verb="beats" if gain.is_above() else "is not shown to beat",
            baseline=run.metrics["within_question_baseline_auroc"],
        )
    elif "within_question_auroc" in run.metrics:
        yield Finding(
            "Risk is not shown to know more than which questions are hard: among the samples of "
            "one question its AUROC is {auroc}.",
            auroc=_ranged(within),
        )
    elif run.estimate("failure_auroc").is_above(CHANCE):
        yield Finding(
            "Risk may only know which questions are hard: too few have both a right and a wrong "
            "answer to tell."
        )


def _by_model(run: Result, table: str) -> dict[str, Row]:
    every = rows(run.tables[table])
    return {row["model"]: row for row in every if row.get("scope", "overall") == "overall"}


def _risk_beats(rival: Row) -> bool:
    return Estimate.read(rival, "risk_lead").is_above()


def _writers(run: Result) -> Iterator[Finding]:
    if (table := run.tables.get("failure")) is None:
        return
    if (n := table["n_writers"].max()) > 1:
        yield Finding(
            "Right is set against wrong within each of {n:,} groups or models, so risk says "
            "nothing of which is wrong more often.",
            n=n,
        )
    # Only a run that pooled the writers scores the writer alone as a control.
    where = {"overall": "over all traces", "within": "within a question"}
    if aurocs := [
        Finding("{auroc.value:.2f} {where}", auroc=auroc, where=where[row["scope"]])
        for row in table[table["model"] == "writer"].to_dict("records")
        if (auroc := Estimate.read(row, "auroc")).is_above(CHANCE)
    ]:
        yield Finding(
            "Knowing only a trace's model and group gives {aurocs}, so risk may in part be "
            "telling the writers by their style.",
            aurocs=aurocs,
        )


def _early(run: Result) -> Iterator[Finding]:
    if (table := run.tables.get("early_warning")) is None:
        return
    clear = table[(table["scope"] == "overall") & (table["p_holm"] <= ALPHA)]
    if clear.empty:
        yield Finding("No early warning is shown to beat both the baseline and the question alone.")
        return
    row = clear.to_dict("records")[0]
    yield Finding(
        "After {n_tokens} tokens the AUROC is {auroc}, above the baseline's {baseline:.2f} and the "
        "question's {question:.2f}.",
        n_tokens=row["n_tokens"],
        auroc=_ranged(Estimate.read(row, "auroc")),
        baseline=row["baseline_auroc"],
        question=row["question_auroc"],
    )


def _first_error(run: Result) -> Iterator[Finding]:
    if "first_error_accuracy" not in run.metrics:
        return
    found, longest = run.estimate("first_error_accuracy"), _by_model(run, "first_error")["longest"]
    beats_baseline = run.estimate("first_error_gain").is_above()
    if _risk_beats(longest):
        against = "That beats simply taking the longest step ({longest:.0%}), "
        against += "and also" if beats_baseline else "but is not shown to beat"
        against += " the baseline ({baseline:.0%})."
    else:
        against = "Simply taking the longest step finds it {as_often} ({longest:.0%}), and risk "
        against += "beats only" if beats_baseline else "is not shown to beat that, or"
        against += " the baseline ({baseline:.0%})."
    yield Finding(
        "The riskiest step is the first wrong one in {found.value:.0%} of the {n:,} traces that "
        "have one ({found.low:.0%} to {found.high:.0%}). " + against,
        found=found,
        n=longest["n_traces"],
        longest=longest["accuracy"],
        as_often="at least as often"
        if longest["accuracy"] >= found.value
        else "about as often"
        if longest["accuracy"] >= found.value - CLOSE
        else "less often here",
        baseline=run.metrics["first_error_baseline"],
        steps=first_errors(),
    )


def _error_states(run: Result) -> Iterator[Finding]:
    if "first_error_accuracy" not in run.metrics:
        return
    (row,) = run.tables["error_states"].nlargest(1, "share").to_dict("records")
    if run.states["name"].iloc[row["state"]] and not math.isnan(row["excess"]):
        yield Finding(
            "{share:.0%} of first errors fall in {state}, which has {of_steps:.0%} of those "
            "traces' steps. That is {verb} than the {expected:.0%} that the baseline expects.",
            share=row["share"],
            state=State(row["state"]),
            of_steps=row["step_share"],
            verb="more" if row["p_holm"] <= ALPHA else "not shown to be more",
            expected=row["expected_share"],
            steps=first_errors(row["state"]),
        )


def _selection(run: Result) -> Iterator[Finding]:
    if (table := run.tables.get("selection")) is None:
        return
    rules = {row["rule"]: row for row in table[table["n"] == table["n"].max()].to_dict("records")}

    def beats(rule: str, rival: str) -> bool:
        return Estimate.read(rules[rule], f"over_{rival}").is_above()

    template = "Choosing among {n} samples of each of {n_questions} questions is right this often: "
    template += "{rates:, }."
    if "lowest_risk" in rules:
        if not beats("lowest_risk", "random"):
            template += " The lowest risk is not shown to beat chance."
        elif beats("lowest_risk", "shortest"):
            template += " The lowest risk beats chance, and the shortest."
        else:
            template += " The lowest risk beats chance, but is not shown to beat the shortest."
    if "weighted_vote" in rules:
        verb = "improves" if beats("weighted_vote", "majority") else "is not shown to improve"
        template += f" Weighting {verb} the vote."
    if n_left_out := int(table["n_left_out"].max()):
        template += " These rates leave out {n_left_out:,} cut-off or unreadable samples."
    rates = [
        Finding("{rule} {rate.value:.0%}", rule=text, rate=Estimate.read(rules[rule], "accuracy"))
        for rule, text in _IN_A_SENTENCE.items()
        if rule in rules
    ]
    n, n_questions = table["n"].max(), table["n_questions"].max()
    yield Finding(template, n=n, n_questions=n_questions, rates=rates, n_left_out=n_left_out)


def _ranged(estimate: Estimate) -> Finding:
    """With a third digit where two would hide on which side of chance the interval ends."""
    digits = 3 if round(estimate.low, 2) in (0, CHANCE) else 2
    return Finding("{estimate:.{digits}f}", estimate=estimate, digits=digits)
