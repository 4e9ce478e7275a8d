"""What the states track, and how well a labeller gives them."""

from collections.abc import Iterator, Mapping

from cotstates.analyses.controls.token_counts import ConcentratedStates
from cotstates.result.findings import Finding, State
from cotstates.stats.estimate import Estimate

MOSTLY, PARTLY = 0.6, 0.2
"""The kappas from which the states mostly, or partly, follow a token count."""
EXACTLY = 0.99
"""The kappa in sample from which the states are slices of a count."""
UNSTABLE = 0.6
"""The `stability_ari` below which the states are said to change when refitted."""
TRACKED = {"clock_kappa": "position in the trace", "length_kappa": "step length"}
SCALE = "where 0 is not at all and 1 wholly"


def verdict(
    metrics: Mapping[str, float],
    *,
    from_labels: bool,
    from_token_counts: bool,
    concentrated: ConcentratedStates | None = None,
    weakest: State | str | None = None,
) -> Finding:
    """The controls can show that states are shallow. They cannot show that states mean anything.

    `weakest` is the state, or else the label, that a probe finds least often.
    """
    if metrics["n_states"] == 1:
        return Finding("All the steps are in one state, so it tracks nothing.")
    if from_token_counts and not from_labels:
        return Finding(
            "The states track position and nothing else: they were clustered from the tokens "
            "so far alone."
        )

    subject = "The states, which come from the step labels," if from_labels else "The states"
    if "clock_kappa" not in metrics or _only_in_sample(metrics):
        clauses = [_what_counts_explain_in_sample(metrics, subject, concentrated)]
    else:
        clauses = [_what_counts_explain(metrics, subject, from_labels)]
        if concentrated:
            clauses.append(Finding("that leaves out the states that one or two questions hold"))
    clauses += [*_agreement_with_labels(metrics, weakest), *_instability(metrics)]
    skill = [Finding("{skill}. ", skill=each) for each in _skill_of_the_labeller(metrics)]
    return Finding("{skill}{clauses:; }.", skill=skill, clauses=clauses)


def _only_in_sample(metrics: Mapping[str, float]) -> bool:
    """Slices of a count, in so few steps that those held out fall between the others."""
    held_out = max(metrics["clock_kappa"], metrics["length_kappa"])
    return metrics.get("clock_kappa_in_sample", 0.0) >= EXACTLY and held_out < MOSTLY


def _what_counts_explain_in_sample(
    metrics: Mapping[str, float], subject: str, concentrated: ConcentratedStates | None
) -> Finding:
    few = f"there are too few {'steps' if 'clock_kappa' in metrics else 'questions'}"
    why = concentrated.clause() if concentrated else few
    for name, what in TRACKED.items():
        if (kappa := metrics.get(f"{name}_in_sample", 0.0)) >= MOSTLY:
            return Finding(
                "{subject} mostly track {what}, in these traces (kappa {kappa:.2f}, where 1 is "
                "wholly); that could not be scored on unseen questions, as {why}",
                subject=subject,
                what=what,
                kappa=kappa,
                why=why,
            )
    return Finding(
        "{subject} may or may not merely count tokens: that could not be scored, as {why}",
        subject=subject,
        why=why,
    )


def _what_counts_explain(metrics: Mapping[str, float], subject: str, from_labels: bool) -> Finding:
    clock, length = metrics["clock_kappa"], metrics["length_kappa"]
    if max(clock, length) < PARTLY:
        template = (
            "{subject} are not merely position in the trace or step length (kappa {clock:z.2f} "
            "and {length:z.2f}, {scale})"
        )
        if not from_labels and "example_accuracy" not in metrics:
            template += ", which alone does not show that they carry meaning"
        return Finding(template, subject=subject, clock=clock, length=length, scale=SCALE)

    degree, floor = ("mostly", MOSTLY) if max(clock, length) >= MOSTLY else ("partly", PARTLY)
    names = [name for name in TRACKED if metrics[name] >= floor]
    tracked = [
        f"{TRACKED[name]} (kappa {metrics[name]:z.2f}{f', {SCALE}' if name == names[0] else ''})"
        for name in names
    ]
    return Finding("{subject} {degree} track {what}", subject=subject, degree=degree, what=tracked)


def _agreement_with_labels(
    metrics: Mapping[str, float], weakest: State | str | None
) -> Iterator[Finding]:
    if "role_accuracy" in metrics:
        yield Finding(
            "the probe gets {accuracy.value:.0%} of held-out labels right, against "
            "{majority:.0%} for the commonest label",
            accuracy=Estimate.read(metrics, "role_accuracy"),
            majority=metrics["role_majority_share"],
        )
        if weakest is not None:
            yield Finding(
                "its weakest label is {label}, of which it finds {recall:.0%}",
                label=weakest,
                recall=metrics["role_lowest_recall"],
            )
    elif "role_ami" in metrics:
        ami = metrics["role_ami"]
        yield Finding(
            "they {degree} agree with the step labels (adjusted mutual information "
            "{ami:z.2f}, of at most 1)",
            degree="hardly" if ami < 0.1 else "partly" if ami < 0.6 else "largely",
            ami=ami,
        )


def _skill_of_the_labeller(metrics: Mapping[str, float]) -> Iterator[Finding]:
    if "audit_accuracy" in metrics:
        yield Finding(
            "On these traces, the labeller matches the audit's labels {accuracy.value:.0%} of "
            "the time ({accuracy.low:.0%} to {accuracy.high:.0%})",
            accuracy=Estimate.read(metrics, "audit_accuracy"),
        )
    elif "n_real_examples" in metrics:
        yield Finding(
            "The labeller matched a strong model's labels on {accuracy:.0%} of {n:,.0f} real steps "
            "from writers or subjects that it never saw",
            n=metrics["n_real_examples"],
            accuracy=metrics["example_accuracy"],
        )
    elif "example_accuracy" in metrics:
        yield Finding(
            "The labeller gets {accuracy:.0%} of unseen example steps right, against "
            "{majority:.0%} for the commonest role, and may get fewer of these",
            accuracy=metrics["example_accuracy"],
            majority=metrics["example_majority_share"],
        )


def _instability(metrics: Mapping[str, float]) -> Iterator[Finding]:
    ari = Estimate.read(metrics, "stability_ari")
    if ari.value < UNSTABLE:
        yield Finding(
            "they {verb} when refitted on half of the questions (agreement {ari.value:z.2f}, where "
            "1 is the same states)",
            verb="may change" if ari.high >= UNSTABLE else "change",
            ari=ari,
        )
