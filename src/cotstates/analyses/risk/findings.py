"""What a run found of where traces go wrong. Each sentence says only what an interval supports."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cotstates.analyses.upgrades import POOLED_GRADES
from cotstates.arrays import Bools
from cotstates.display.declarations import Row, SmallTable, rows
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.provenance import stand_in_of
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate
from cotstates.traces.corpus import writer_of

CHANCE = 0.5
RISK_IS = (
    "Risk is the estimated chance that a trace, or a step, is wrong; it adds states and "
    "activations to a baseline of length, log-probabilities and cues in the text."
)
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
    "vectors": "Baseline and activations",
    "all": "Baseline, states and activations: the risk",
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


def risk_limits(run: Result) -> list[Finding]:
    """One finding on how far to trust the above, if risk was scored."""
    if run.metrics.keys().isdisjoint(["failure_auroc", "first_error_accuracy"]):
        return []
    said = [*_scored_traces(run), *_right_after_all(run)]
    if (
        run.estimate("failure_auroc").is_above(CHANCE)
        and "within_question_auroc" not in run.metrics
    ):
        said.append(
            "Risk might just be picking out hard questions: too few have both a right and a wrong "
            "answer to rule that out."
        )
    if reader := stand_in_of(run):
        said.append(f"The activations come from {reader}, not known to be the writer.")
    return [Finding("{said: }", said=said, rank=Rank.LIMIT)] if said else []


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


def _scored_traces(run: Result) -> Iterator[str]:
    if "failure_auroc" not in run.metrics or POOLED_GRADES in run.outdated:
        return
    analysed, by_writer = set(run.tables["traces"]["trace_id"]), defaultdict(list)
    for trace in run.traces:
        if trace.trace_id in analysed and trace.is_right is not None:
            by_writer[writer_of(trace)].append(trace.is_right)
    n, n_all = sum(len(own) for own in by_writer.values() if len(set(own)) > 1), len(run.traces)
    said = f"The AUROC rests on {f'{n:,} of the' if n < n_all else 'all'} {n_all:,} traces"
    if n_cut_off := sum(bool(trace.truncated) for trace in run.traces):
        said += f" ({n_cut_off:,} got cut off)"
    if len(by_writer) > 1:
        said += ", each compared only with others of its own group and model"
    yield said + "."


def _right_after_all(run: Result) -> Iterator[str]:
    """Why more traces may have a wrong step than a wrong answer."""
    if "first_error_accuracy" in run.metrics and "is_first_error" in run.steps:
        erring = set(run.steps.loc[run.steps["is_first_error"], "trace_id"])
        if n := sum(bool(trace.is_right) for trace in run.traces if trace.trace_id in erring):
            yield f"Of those with a wrong step, {n:,} still got the answer right."


def _failure(run: Result) -> Iterator[Finding]:
    if "failure_auroc" not in run.metrics:
        return
    auroc, rivals = run.estimate("failure_auroc"), _by_model(run, "failure")
    tells, gain = auroc.is_above(CHANCE), run.estimate("failure_gain")
    alone = rivals.get("length_alone")  # a run of 0.1.0 did not set risk against it
    verdict = Finding("Risk is not shown to tell wrong answers from right")
    if tells:  # a held-out AUROC far under 0.5 is noise, and a lead over that is none
        beats = _risk_beats(alone) and _risk_beats(rivals["length"]) if alone else None
        verdict = _verdict("telling wrong answers from right", gain, "length alone", beats)
    template = "{verdict}. {risk_is} On unseen questions its AUROC is {auroc}, against "
    template += "{baseline:.2f} for the baseline" + ", {length:.2f} for length" * bool(alone)
    template += " and 0.5 for a coin toss."
    yield Finding(
        template + " Its gain over the baseline is {gain}." * (tells and gain.is_above()),
        verdict=verdict,
        risk_is=RISK_IS,
        auroc=_ranged(auroc),
        length=alone and alone["auroc"],
        baseline=run.metrics["failure_baseline_auroc"],
        gain=_ranged(gain),
        steps=[Steps(outcome=outcome, order="highest") for outcome in ("wrong", "right")],
    )


def _verdict(task: str, gain: Estimate, rival: str, beats_rival: bool | None) -> Finding:
    """`gain` is over the baseline. `beats_rival` is None if risk was not set against the rival."""
    template = "Risk beats" if gain.is_above() else "Risk is not shown to beat"
    template += (
        {
            (True, True): " its baseline, and {rival}, at {task}",
            (True, False): " its baseline at {task}, but is not shown to beat {rival}",
            (False, True): " its baseline at {task}, though it beats {rival}",
            (False, False): " its baseline, or {rival}, at {task}",
        }[gain.is_above(), beats_rival]
        if beats_rival is not None
        else " its baseline at {task}"
    )
    return Finding(template, task=task, rival=rival)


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


def _by_model(run: Result, table: str) -> dict[str, Row]:
    every = rows(run.tables[table])
    return {row["model"]: row for row in every if row.get("scope", "overall") == "overall"}


def _risk_beats(rival: Row) -> bool:
    return Estimate.read(rival, "risk_lead").is_above()


def _writers(run: Result) -> Iterator[Finding]:
    if (table := run.tables.get("failure")) is None:
        return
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
    gain, rival = run.estimate("first_error_gain"), "simply taking the longest step"
    yield Finding(
        "{verdict}. "
        + "{risk_is} " * ("failure_auroc" not in run.metrics)
        + "It finds that step in {found.value:.0%} of the {n:,} traces that have one "
        "({found.low:.0%} to {found.high:.0%}), the baseline in {baseline:.0%} and the longest "
        "step in {longest:.0%}.",
        verdict=_verdict("finding the first wrong step", gain, rival, _risk_beats(longest)),
        risk_is=RISK_IS,
        found=found,
        n=longest["n_traces"],
        longest=longest["accuracy"],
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
