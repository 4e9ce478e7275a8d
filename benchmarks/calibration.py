"""Measure the coverage and the error rates of the statistics, on corpora with known truth.

Run from the checkout: python -m benchmarks.calibration [repeats] [part ...] [--questions N ...]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from cotstates.analyses.risk.tasks import MIN_TO_FIT
from tests.analyses import agent_trials, cut_offs, many_groups, trend_trials, trials
from tests.analyses.interventions import known
from tests.analyses.risk import worlds

SIZES = (15, 40, 200)
"""Questions in a simulated corpus."""
Outcomes = Iterator[tuple[str, float | None]]
"""For one corpus of each kind, the share of its claims that came out as the name says."""

ALIKE = [(design, "equal", "chain") for design in trials.DESIGNS]
ONLY_LENGTH_DIFFERS = [
    ("unpaired", "far apart", "chain"),
    ("unpaired", "unequal", "count"),
    ("unpaired", "unequal", "noisy clock"),
    ("paired", "unequal", "noisy clock"),
    ("mixed", "unequal", "drifting clock"),
    ("paired", "step size", "drifting clock"),
]
PLANTED = [("unpaired", "equal"), ("paired", "equal"), ("unpaired", "unequal")]
KINDS = ALIKE + ONLY_LENGTH_DIFFERS + [(*kind, "planted") for kind in PLANTED]


def intervals(seed: int, n_questions: int) -> Outcomes:
    for design, dependent in (("one trace a question", False), ("four alike traces", True)):
        for name, covered in trials.coverage(seed, n_questions, dependent=dependent).items():
            yield f"Covers {name}, {design}", covered
    for truth, slope in (("no signal", 0.0), ("long traces fail", 0.3)):
        yield f"Covers the AUROC, {truth}", trials.auroc_covers(seed, n_questions, slope)


def contrasts(seed: int, n_questions: int) -> Outcomes:
    """Each entry is p <= 0.05, then any cell after Holm's correction."""
    for kind in KINDS:
        for name, rejected in enumerate(trials.rejections(seed, n_questions, *kind)):
            yield f"{', '.join(kind)}/{name}", rejected


def pooled(seed: int, n_questions: int) -> Outcomes:
    """Each entry is `correct_p`, any cell, `correct_auroc` and `auroc_gain`."""
    layouts = [layout for layout in trials.WRITERS if "models" not in layout]  # as with groups
    for layout in layouts:
        made = trials.writers(np.random.default_rng([seed, 10]), n_questions, layout)
        for name, is_claimed in trials.right_against_wrong(*made, seed).items():
            yield f"No effect, {layout}/{name}", is_claimed
    made = trials.cut_short(np.random.default_rng([seed, 10]), n_questions)
    for name, is_claimed in trials.right_against_wrong(*made, seed).items():
        yield f"No effect, cut-off traces flagged false/{name}", is_claimed
    for entry, is_claimed in enumerate(trials.twins_differ(seed, n_questions)):
        yield f"One of two twin groups is cut off/{entry}", is_claimed


def pooled_power(seed: int, n_questions: int) -> Outcomes:
    for layout in ("two writers", "ten checkpoints", "many small groups"):
        made = trials.writers(np.random.default_rng([seed, 10]), n_questions, layout, effect=0.3)
        for name, is_claimed in trials.right_against_wrong(*made, seed).items():
            yield f"An effect, {layout}/{name}", is_claimed


def cuts(seed: int, n_questions: int) -> Outcomes:
    """Two groups of one model, of which one is cut off. Profiles: at equal length, as observed."""
    for how in cut_offs.CUTS:
        for design in ("unpaired", "paired"):
            alarms = cut_offs.profile_alarms(seed, n_questions, how, paired=design == "paired")
            for entry, alarm in enumerate(alarms):
                yield f"Cut by {how}, {design}: profiles differ/{entry}", alarm
        stands_out = cut_offs.field_alarms(seed, n_questions, how)
        yield f"Cut by {how}: a state stands out in a field", stands_out
        yield f"Cut by {how}: a motif", cut_offs.motif_alarms(seed, n_questions, how)


def gains(seed: int, n_questions: int) -> Outcomes:
    truths = {"Count": "count", "Noisy clock": "noisy clock"}
    for truth, states in (truths | {"First order": 0.0, "Second order": 0.3}).items():
        passed = trials.gains(seed, n_questions, states)
        for name in ("chain_gain_over_index", "second_order_gain"):
            yield f"{truth}: `{name}`/alone", passed[name]
            beyond = name.removesuffix("_over_index") + "_beyond_counts"
            yield f"{truth}: `{name}`/beyond", passed[beyond]


def auroc(seed: int, n_questions: int) -> Outcomes:
    for kind in (("long", "chain"), ("long and short", "count"), ("long", "planted")):
        yield "{} traces fail, {}".format(*kind), trials.adds_to_length(seed, n_questions, *kind)


def clocks(seed: int, n_questions: int) -> Outcomes:
    for n_long in (0, 1, 3):
        yield f"Count, {n_long} long traces", trials.called_a_clock(seed, n_questions, n_long)
    yield "Chain, 1 long trace", trials.called_a_clock(seed, n_questions, 1, counts=False)


def motifs(seed: int, n_questions: int) -> Outcomes:
    yield "Shuffled steps: any motif", len(trials.motifs(seed, n_questions, "shuffled")) > 0
    longer = trials.motifs(seed, n_questions, "chain")["null"] == "the chain"
    yield "A chain: any motif of three or four states", longer.any()
    yield (
        "Planted motif: found",
        (trials.motifs(seed, n_questions, "planted").motif == "0 1 2").any(),
    )


def profiles(seed: int, n_questions: int) -> Outcomes:
    """Each entry is any share after Holm's correction: at equal length, then as observed."""
    for kind in KINDS:
        gaps = trials.profile_gaps(seed, n_questions, *kind)
        for p in ("matched_p_holm", "p_holm"):
            yield f"{', '.join(kind)}/{p}", (gaps[p] <= 0.05).any()


def groups(seed: int, n_questions: int) -> Outcomes:
    """Each entry is for 4, 12 and 30 groups that are alike. The designs take turns."""
    design = many_groups.DESIGNS[seed % len(many_groups.DESIGNS)]
    for n_groups in (4, 12, 30):
        for name, is_claimed in many_groups.claims(seed, n_questions, n_groups, design).items():
            yield f"{name}/{n_groups}", is_claimed


def groups_power(seed: int, n_questions: int) -> Outcomes:
    """One of 12 groups moves 20 points between two states, and writes about 1.5 times as much."""
    yield from many_groups.claims(seed, n_questions, 12, "paired", moved=0.2, longer=1.6).items()


def groups_audited(seed: int, n_questions: int) -> Outcomes:
    yield from many_groups.audited_claims(seed, n_questions, 6, 300).items()
    for n_audited in (0, 100):
        yield (
            f"tokens_per_trace covers/{n_audited}",
            many_groups.covers(seed, n_questions, n_audited),
        )


def fields(seed: int, n_questions: int) -> Outcomes:
    for states in ("chain", "noisy clock"):
        effects = trials.field_effects(seed, n_questions, 0.0, states)
        differs = effects["adjusted_low"] * effects["adjusted_high"] > 0
        yield f"A field follows position alone, {states}: a state stands out", differs.mean()
    effects = trials.field_effects(seed, n_questions, 0.5, "chain")
    yield "Planted effect: its state stands out", effects["adjusted_low"][1] > 0


def risk(seed: int, n_questions: int) -> Outcomes:
    """Each entry is `failure_gain`, then `within_question_auroc`, then `within_question_gain`."""
    for cause in worlds.CAUSES:
        for name, is_claimed in worlds.claims(seed, cause, n_questions, samples=4).items():
            yield f"{cause}/{name}", is_claimed


def risk_further(seed: int, n_questions: int) -> Outcomes:
    """Each entry is where nothing makes a trace wrong, then where a planted step does."""
    for cause in ("nothing", "planted") if n_questions > 2 * MIN_TO_FIT else ():
        for name, is_claimed in worlds.further_claims(seed, cause, n_questions).items():
            yield f"{name}/{cause}", is_claimed


def risk_pooled(seed: int, n_questions: int) -> Outcomes:
    """Nothing makes a trace wrong. Each entry is for each layout of writers, then for cut-offs."""
    for layout in (*worlds.LAYOUTS, None):
        made = worlds.further_claims(seed, "nothing", n_questions, layout, is_cut=not layout)
        for name, is_claimed in made.items():
            yield f"{name}/{layout}", is_claimed


def interventions(seed: int, n_questions: int) -> Outcomes:
    for part in (known.branching, known.foreseeing, known.exiting, known.steering):
        yield from part(seed, n_questions)


def agents(seed: int, n_questions: int) -> Outcomes:
    for design in agent_trials.DESIGNS:
        yield f"No effect, {design}", agent_trials.claims_any(seed, n_questions, design)
    yield "A state follows results", agent_trials.finds_planted(seed, n_questions)


def trends(seed: int, n_questions: int) -> Outcomes:
    """Questions are for each checkpoint. The entries are those that the trials return."""
    for name, training in trend_trials.NO_TREND.items():
        for entry, is_claimed in enumerate(trend_trials.claims(training, seed, n_questions)):
            yield f"No trend, {name}/{entry}", is_claimed
    for name, training in trend_trials.ONLY_LENGTH.items():
        for entry, is_claimed in enumerate(trend_trials.beyond_length(training, seed, n_questions)):
            yield f"Only length changes, {name}/{entry}", is_claimed


def spikes(seed: int, n_questions: int) -> Outcomes:
    for name, training in trend_trials.NO_TREND.items():
        yield f"No spike, {name}", trend_trials.has_spike(training, seed, n_questions)


def trend_power(seed: int, n_questions: int) -> Outcomes:
    """A role rises by 10 points. Shown; `change` covers it; a break is given. Then, of those
    breaks: at its very step; within its range."""
    for shape, recurs in (("jump", True), ("jump", False), ("rise", True)):
        training = trend_trials.Training(recurs=recurs, **{shape: 0.1})
        row = trend_trials.planted(training, seed, n_questions)
        name = f"A {shape}, {'the same' if recurs else 'new'} questions"
        yield f"{name}/shown", row["p_holm"] <= 0.05
        yield f"{name}/covers", row["change_low"] <= 0.1 <= row["change_high"]
        yield f"{name}/break", (has_break := not np.isnan(row["change_at"]))
        if has_break and shape == "jump":
            yield f"{name}/at", row["change_at"] == trend_trials.AT
            yield f"{name}/in", row["change_at_low"] <= trend_trials.AT <= row["change_at_high"]


def audited_trends(seed: int, n_questions: int) -> Outcomes:
    """Any trend in a share, before an audit of 300 steps and after it."""
    for name, rise in (("The labeller's mistakes change", 0.0), ("So does a role", 0.2)):
        for entry, found in enumerate(trend_trials.audited(seed, n_questions, 300, true_rise=rise)):
            yield f"{name}/{entry}", found


_TRENDS = (trends, spikes, trend_power, audited_trends)
_CHAINS = (intervals, contrasts, gains, auroc, clocks, motifs, profiles, fields, agents, cuts)
_OUTCOMES = (pooled, pooled_power, risk, risk_further, risk_pooled)
_GROUPS = (groups, groups_power, groups_audited)
PARTS = {part.__name__: part for part in (*_CHAINS, *_GROUPS, *_OUTCOMES, *_TRENDS, interventions)}


def measure(part: str, repeats: int, sizes: Sequence[int]) -> None:
    """Print a table. Outcomes whose names differ only after a slash share a cell."""
    found: dict[str, dict[int, dict[str, list[float]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    for n_questions in sizes:
        for seed in range(repeats):
            for name, value in PARTS[part](seed, n_questions):
                if value is not None:
                    row, _, entry = name.partition("/")
                    found[row][n_questions][entry].append(value)
    print(f"\n| {part} |", " | ".join(f"{size} questions" for size in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for row, by_size in found.items():
        cells = (" / ".join(f"{np.mean(x):.1%}" for x in by_size[n].values()) for n in sizes)
        print(f"| {row} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", nargs="?", type=int, default=400)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--questions", nargs="+", type=int, default=SIZES)
    given = parser.parse_args()
    for part in given.parts or PARTS:
        measure(part, given.repeats, given.questions)
