"""Right against wrong, and groups against each other, on shared states and at equal length.

Two groups are a pair. More are tested all at once, and then each against the rest.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.chain.evaluation import count_strata
from cotstates.analyses.contrasts.chain_test import ChainTest, compare_chains
from cotstates.analyses.contrasts.confounds import confounds
from cotstates.analyses.contrasts.residuals import PooledFit
from cotstates.analyses.evidence import Evidence, left_out, measured, warning
from cotstates.arrays import Bools, Floats, Ints
from cotstates.chain.sequences import Sequences
from cotstates.stats.blocks import comparable
from cotstates.stats.estimate import ALPHA
from cotstates.stats.many_groups import simes
from cotstates.stats.permutation import holm
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.support.notes import Note
from cotstates.traces.complete import equally_censored, too_few_graded
from cotstates.traces.corpus import Corpus
from cotstates.traces.headings import only_steps
from cotstates.traces.rest import REST, Sides, against_the_rest, comparable_groups

MIN_PERMUTATIONS, MAX_PERMUTATIONS = 1_999, 19_999
MAX_SHUFFLED_TRACES = 500_000_000
"""Over all the permutations of a contrast; beyond it a large corpus gets fewer of them."""
REST_PER_TRACE, LEAST_REST = 5, 1_000
"""A larger rest is sampled down to so many traces, which widens an error by a tenth at most."""
TABLES = ("groups", "contrasts", "differences")
NO_OVERLAP = "too few traces of the two groups are of equal length to test them"
Pairs = Mapping[tuple[str, str], tuple[Bools, Bools]]
"""For two names, the traces of each that are compared."""


def contrast_groups(
    corpus: Corpus,
    sequences: Sequences,
    control: Sequences | None,
    seed: int,
    headings: Bools | None = None,
) -> Evidence:
    """The `groups`, `contrasts` and `differences` tables, by `correct` and by `group`.

    A difference must also be shown without the (n_steps,) `headings`.
    """
    embeddings = {"run": sequences} | ({"token_count": control} if control else {})
    by_correct, by_group = (
        by(corpus, embeddings, seed, headings) for by in (_by_correct, _by_group)
    )
    evidence = by_correct | by_group | _stacked([by_correct, by_group])
    if "groups" in evidence.tables:
        evidence |= Evidence(warnings=confounds(corpus, sequences, evidence.tables["groups"]))
    return evidence


def _by_correct(
    corpus: Corpus, embeddings: Mapping[str, Sequences], seed: int, headings: Bools | None
) -> Evidence:
    """Within each writer, or a weak one's habits would pass for those of wrong answers."""
    if reason := too_few_graded(corpus, MIN_QUESTIONS):
        return left_out(_metric_names("correct"), reason)
    kept = comparable(corpus.right, corpus.wrong, corpus.writer_index)
    members = {"right": corpus.right & kept, "wrong": corpus.wrong & kept}
    pairs = {("right", "wrong"): (members["right"], members["wrong"])}
    return _contrast("correct", members, pairs, corpus, embeddings, seed, headings)


def _by_group(
    corpus: Corpus, embeddings: Mapping[str, Sequences], seed: int, headings: Bools | None
) -> Evidence:
    if not (names := {trace.group for trace in corpus.traces if trace.group}):
        return left_out(_metric_names("group"), "no trace has `group`")
    members = comparable_groups(corpus)
    needs = f"finished traces of {MIN_QUESTIONS} questions and no more than half cut off"
    pairs = {}
    if len(members) == 2:
        a, b = sorted(members)
        members, alike = {a: members[a], b: members[b]}, equally_censored(corpus, *members.values())
        pairs[a, b] = members[a] & alike, members[b] & alike
    elif len(members) > 2:
        for name, sides in against_the_rest(corpus, members):
            if sides.in_a.any():
                pairs[name, REST] = sides.in_a, _sampled_rest(sides, corpus.question_index, seed)
    if not pairs:
        return left_out(_metric_names("group"), f"it needs two groups, each with {needs}")
    evidence = _contrast("group", members, pairs, corpus, embeddings, seed, headings)
    if len(members) == len(names):
        return evidence
    return evidence | warning(
        Note(f"Only {len(members)} of the {len(names)} groups are compared: those with {needs}.")
    )


def _sampled_rest(sides: Sides, questions: Ints, seed: int) -> Bools:
    """(n_traces,) a seeded sample that keeps some of the rest for each of the group's questions."""
    strata = questions * (sides.paired_questions > 0)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(sides.in_b))
    rank = pd.Series(rows).groupby(strata[rows]).cumcount().to_numpy()
    each = max(REST_PER_TRACE, LEAST_REST / sides.in_a.sum())
    kept = rows[rank < each * np.bincount(strata, sides.in_a)[strata[rows]]]
    return np.bincount(kept, minlength=len(strata)) > 0


def _contrast(
    contrast: str,
    members: Mapping[str, Bools],
    pairs: Pairs,
    corpus: Corpus,
    embeddings: Mapping[str, Sequences],
    seed: int,
    headings: Bools | None,
) -> Evidence:
    tests = [
        _test_pairs(contrast, embedding, pairs, corpus, sequences, seed, headings)
        for embedding, sequences in embeddings.items()
    ]
    evidence = Evidence(tables={"groups": _describe_groups(contrast, members, corpus)})
    for test in tests:
        evidence |= test
    return evidence | _stacked(tests)


def _test_pairs(
    contrast: str,
    embedding: str,
    pairs: Pairs,
    corpus: Corpus,
    sequences: Sequences,
    seed: int,
    headings: Bools | None,
) -> Evidence:
    """Test each pair of sides. Holm's (1979) correction spans the pairs."""
    k, blocks = sequences.k, corpus.writer_index * (contrast == "correct")
    n_permutations = _permutations_for(
        n_tests=len(pairs) if _are_of_rest(pairs) else int(np.count_nonzero(sequences.counts)),
        n_traces=sum(int((a | b).sum()) for a, b in pairs.values()),
    )
    results = _compare_all(corpus, sequences, pairs, n_permutations, seed, blocks)
    with_headings = np.array([r.p for r in results])
    if embedding == "run" and headings is not None and headings.any():
        plain = only_steps(corpus, ~headings)
        moves = Sequences(states=sequences.states[~headings], lengths=plain.lengths, k=k)
        others = _compare_all(plain, moves, pairs, n_permutations, seed, blocks)
        results = list(map(_in_both, results, others))

    keys = pd.DataFrame(
        [(contrast, a, b, embedding) for a, b in pairs],
        columns=["contrast", "a", "b", "embedding"],
    )
    p, cell_p = np.array([r.p for r in results]), np.array([r.cell_p for r in results])
    of_pairs: tuple[str, ...] = ("paired_questions", "distance", "null_distance")
    of_pairs += ("matched_distance", "matched_null_distance", "p")
    columns = {name: [getattr(result, name) for result in results] for name in of_pairs}
    contrasts = keys.assign(**columns, p_holm=holm(p), n_permutations=n_permutations)
    contrasts["with_headings_p_holm"] = holm(with_headings)
    contrasts.insert(5, "n_writers", [len(np.unique(blocks[a])) for a, _ in pairs.values()])
    differences = keys.loc[keys.index.repeat(k * k)].assign(
        from_state=np.tile(np.repeat(np.arange(k), k), len(pairs)),
        to_state=np.tile(np.arange(k), k * len(pairs)),
        difference=np.ravel([r.cells for r in results]),
        matched_difference=np.ravel([r.matched_cells for r in results]),
        p=cell_p.ravel(),
        p_holm=(_within_groups(results) if _are_of_rest(pairs) else holm(cell_p)).ravel(),
    )
    tables = Evidence(tables={"contrasts": contrasts, "differences": differences})
    if embedding == "run":
        headline = _headline(_metric_names(contrast), results)
        return tables | headline | _power_caveat(contrast, results, _are_of_rest(pairs))
    return tables | _headline(_metric_names(f"control_{contrast}")[:2], results)


def _are_of_rest(pairs: Pairs) -> bool:
    return any(b == REST for _, b in pairs)


def _compare_all(
    corpus: Corpus, sequences: Sequences, pairs: Pairs, n_draws: int, seed: int, blocks: Ints
) -> list[ChainTest]:
    strata, fit = count_strata(corpus, sequences), None
    if _are_of_rest(pairs):
        fit = PooledFit(corpus, sequences, strata, np.any([a | b for a, b in pairs.values()], 0))
    return [
        compare_chains(corpus, sequences, strata, sides, n_draws, seed, blocks, fit)
        for sides in pairs.values()
    ]


def _within_groups(results: list[ChainTest]) -> Floats:
    """(n_groups, k, k) each cell's p, corrected for its group's cells and then for the groups.

    Holm's correction over all cells would need a hundred times the draws.
    """
    p = np.array([result.p for result in results])
    cells = np.array([result.max_cell_p for result in results]) * np.count_nonzero(~np.isnan(p))
    return np.asarray(np.maximum(cells.clip(max=1), holm(p)[:, None, None]))


def _in_both(result: ChainTest, other: ChainTest) -> ChainTest:
    """The larger of each p: an intersection-union test (Berger, 1982)."""
    p, cell_p, max_cell_p = (
        np.maximum(getattr(result, name), np.nan_to_num(getattr(other, name), nan=1.0))
        for name in ("p", "cell_p", "max_cell_p")
    )
    return replace(result, p=float(p), cell_p=cell_p, max_cell_p=max_cell_p)


def _metric_names(prefix: str) -> list[str]:
    return [f"{prefix}_{name}" for name in ("distance", "p", "matched_distance")]


def _permutations_for(n_tests: int, n_traces: int) -> int:
    """Enough for the smallest p, times the number of tests, to be a quarter of `ALPHA`."""
    wanted = min(round(4 * n_tests / ALPHA), MAX_PERMUTATIONS, MAX_SHUFFLED_TRACES // n_traces)
    return int(max(wanted, MIN_PERMUTATIONS))


def _headline(names: list[str], results: list[ChainTest]) -> Evidence:
    """The test of all pairs at once, with the distances of the pair that has the smallest p."""
    if all(np.isnan(result.distance) for result in results):
        return left_out(names, f"no state is left in {MIN_QUESTIONS} questions of both groups")
    p, distances = np.array([(result.p, result.distance) for result in results]).T
    best = np.lexsort((-distances, p))[0]
    if np.isnan(p[best]):
        return measured(**{names[0]: distances[best]}) | left_out(names[1:], NO_OVERLAP)
    values = distances[best], float(simes(p)), results[best].matched_distance
    return measured(**dict(zip(names, values, strict=False)))


def _power_caveat(contrast: str, results: list[ChainTest], are_of_rest: bool) -> Evidence:
    n_cells = sum(np.count_nonzero(~np.isnan(result.cell_p)) for result in results)
    floor = max(result.smallest_p for result in results)
    if floor * (len(results) if are_of_rest else n_cells) <= ALPHA:
        return Evidence()
    if are_of_rest:
        return warning(
            f"With {len(results)} groups to test, some have too few questions for any difference "
            "in their transitions to be shown. That is no evidence that they are like the rest."
        )
    sides = "right and wrong traces" if contrast == "correct" else "the groups"
    return warning(
        Note(
            f"No single transition could be shown to differ between {sides}, however much it did: "
            f"the data allow no p below {floor:.2g}, which is too high once it is corrected for "
            f"testing {n_cells} transitions. That is no evidence that they are alike."
        )
    )


def _describe_groups(contrast: str, members: Mapping[str, Bools], corpus: Corpus) -> pd.DataFrame:
    tokens, finished = corpus.sum_by_trace(corpus.n_tokens), ~corpus.cut_off
    return pd.DataFrame(
        {
            "contrast": contrast,
            "group": name,
            "n_traces": (inside & finished).sum(),
            "mean_steps": corpus.lengths[inside & finished].mean(),
            "mean_tokens": tokens[inside & finished].mean(),
            "cutoff_rate": corpus.cut_off[inside].mean(),
            "n_cut_off": corpus.cut_off[inside].sum(),
        }
        for name, inside in members.items()
    )


def _stacked(evidences: list[Evidence]) -> Evidence:
    """Their tables of one name, one below the other."""
    parts = {name: [p.tables[name] for p in evidences if name in p.tables] for name in TABLES}
    return Evidence(tables={n: pd.concat(t, ignore_index=True) for n, t in parts.items() if t})
