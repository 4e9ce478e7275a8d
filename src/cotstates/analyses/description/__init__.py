"""What each state holds, as in the paper's Table 1: size, distinctive words, typical steps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.arrays import Floats, Ints
from cotstates.display.declarations import Figure, Section, SmallTable, rows, shown_states
from cotstates.display.formats import number, percent
from cotstates.display.naming import numbered_by_position, text_of
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.trace_states import TraceStates, what_shares_count
from cotstates.result.record import Result
from cotstates.states.labelling import States, VectorSample
from cotstates.stats.blocks import ratio
from cotstates.stats.resampling import PAIRWISE_SAMPLE, sample_rows
from cotstates.traces.corpus import Corpus

N_TYPICAL = 3
N_WORDS = 8
MIN_STEPS = 2
MIN_Z = 1.5
"""Below this a word is about as common elsewhere, and a short list is better than a padded one."""
MAX_CHARACTERS = 2000
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, kana and Han: with no spaces, character pairs stand in for words."""
_MARKUP = re.compile(r"\\[a-z]+|</?[a-z_|]+>")
_FUNCTION_WORDS = """
    a an the this that these those each every all any some both either other another such no not
    i me my we us our you your he him his she her it its they them their there here who whom whose
    which what how when where why am is are was were be been being has have had having do does did
    will would shall should can could may must of in on at to for from by with without about into
    onto over under up down out off per than through between as and or nor so if then also too very
    just only more most much many ll ve re don doesn didn isn aren wasn weren
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
"""English ones. Words that mark a turn of thought, such as "but" and "wait", are not among them."""


class Description(Analyser):
    """It completes the `states` table, and shows each state as a card."""

    name = "description"
    stage = "describing"
    place = 40

    def analyse(self, context: Context) -> Evidence:
        of_chain = context.run.tables["states"]
        table = describe_states(
            context.corpus, context.vectors, context.states, of_chain, context.seed, context.sample
        )
        return Evidence(tables={"states": table})

    def section(self, run: Result) -> Section:
        return Section.of_package(
            __name__,
            states=rows(run.states),
            traces_per_state=(TraceStates.of(run).visits_by_trace() > 0).sum(0).tolist(),
            by_position=numbered_by_position(run),
            is_audited=basis_of(run) == Basis.AUDIT,
            shares_note=what_shares_count(run),
        )

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable:
        """The paper's Tables 1 and 2."""
        shown, others = shown_states(run.states["share"], cited)
        cells = [
            [
                text_of(row["name"]) or str(row["state"]),
                text_of(row["description"]) or text_of(row["words"]),
                percent(row["share"]),
                *(number(row[f"{kind}_position"], 1) for kind in ("real", "simulated")),
            ]
            for row in rows(run.states.loc[sorted(shown)])
        ]
        if others:
            rest = percent(run.states["share"][others].sum(min_count=1))
            cells.append([f"{len(others)} others", "", rest, "", ""])
        what = "What sets it apart" if any(map(text_of, run.states["description"])) else "Its words"
        heads = ["State", what, "Steps", "Mean position", "simulated"]
        return SmallTable(heads, cells, words=(0, 1))

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.description.figures import FIGURES

        return FIGURES

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.description.sweep import compare

        return compare(sweep)


def describe_states(
    corpus: Corpus,
    vectors: Floats,
    states: States,
    chain_columns: pd.DataFrame,
    seed: int,
    held: VectorSample | None = None,
) -> pd.DataFrame:
    """The `states` table. Words and typical steps come from a sample of each state."""
    sequences = states.sequences
    members = (np.flatnonzero(sequences.states == state) for state in range(sequences.k))
    samples = [indices[sample_rows(len(indices), PAIRWISE_SAMPLE, seed)] for indices in members]
    words = distinctive_words([[corpus.texts[row] for row in indices] for indices in samples])
    if held:
        samples = [held.rows[sequences.states[held.rows] == state] for state in range(sequences.k)]
    typical = [
        _typical_steps(corpus.texts, held.at(rows) if held else vectors[rows], rows)
        for rows in samples
    ]
    tokens = np.bincount(sequences.states, corpus.n_tokens, sequences.k)
    return pd.DataFrame(
        {
            "state": np.arange(sequences.k),
            "name": states.names,
            "description": states.descriptions,
            "n_steps": sequences.sizes,
            "n_counted_steps": sequences.sizes,
            "share": sequences.sizes / corpus.n_steps,
            "mean_tokens": ratio(tokens, sequences.sizes),
            "token_share": tokens / tokens.sum(),
            **{name: chain_columns[name] for name in chain_columns.columns},
            "words": [", ".join(of_state) for of_state in words],
            **{f"typical_{i + 1}": [steps[i] for steps in typical] for i in range(N_TYPICAL)},
        }
    )


def distinctive_words(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """For each group, the words whose log odds against the other groups have the highest z-score.

    This is the log odds ratio of Monroe, Colaresi and Quinn (2008), with half a count added to each
    cell. A word counts once a text, as a share of all its group's words, so that neither one
    repetitive step nor a state of long steps wins by bulk.
    """
    counters = [Counter(chain.from_iterable(map(words_in, texts))) for texts in groups]
    vocabulary = sorted(set().union(*counters))
    inside = np.array([[counter.get(word, 0) for word in vocabulary] for counter in counters])
    outside = inside.sum(0) - inside

    log_odds, variance = np.zeros((2, *inside.shape))
    for sign, counts in ((1, inside), (-1, outside)):
        hits, misses = counts + 0.5, counts.sum(1, keepdims=True) - counts + 0.5
        log_odds += sign * np.log(hits / misses)
        variance += 1 / hits + 1 / misses
    scores = np.where(inside >= MIN_STEPS, log_odds / np.sqrt(variance), 0.0)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :N_WORDS]
    return [
        [vocabulary[i] for i in top if row[i] >= MIN_Z]
        for top, row in zip(best, scores, strict=True)
    ]


def words_in(text: str) -> set[str]:
    """The distinct words of two or more letters, in lower case, but for function words."""
    text = _MARKUP.sub(" ", text[:MAX_CHARACTERS].lower())
    if text.isascii():
        return set(re.findall("[a-z]{2,}", text)) - FUNCTION_WORDS
    words, pairs = _patterns()
    return {*words.findall(text), *pairs.findall(text)} - FUNCTION_WORDS


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    # `\w` leaves out combining marks, which would cut Hindi or Arabic words at their vowels.
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W\d_{UNSPACED}]"
    return re.compile(rf"{letter}(?:{letter}|[{marks}])+"), re.compile(rf"(?=([{UNSPACED}]{{2}}))")


def _typical_steps(texts: Sequence[str], vectors: Floats, indices: Ints) -> list[str]:
    """The distinct texts nearest the mean vector, padded with empty strings."""
    members = vectors.astype(float)
    mean = members.sum(0) / max(len(indices), 1)
    order = np.argsort(np.linalg.norm(members - mean, axis=1), kind="stable")
    distinct = dict.fromkeys(texts[row].strip() for row in indices[order])
    return [*filter(None, distinct), *[""] * N_TYPICAL][:N_TYPICAL]
