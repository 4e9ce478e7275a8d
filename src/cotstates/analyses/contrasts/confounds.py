"""What else could explain a contrast: answers left out, unpaired questions, and formatting."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cotstates.arrays import Bools, Ints
from cotstates.chain.sequences import Sequences
from cotstates.display.naming import group_title
from cotstates.result.findings import Finding, RunWarning, State
from cotstates.states.fitted import label_numbers
from cotstates.stats.resampling import MIN_QUESTIONS, REFIT_SAMPLE, sample_rows
from cotstates.support.notes import Note
from cotstates.traces.corpus import Corpus
from cotstates.traces.grading.grade import outcome

MARKUP = {
    "LaTeX": re.compile(r"\\[\[\]()]|\\[a-zA-Z]{2,}|\$\$|\$[^\s\d$][^$\n]{0,80}(?<!\s)\$"),
    "Markdown": re.compile(r"\*\*|```|^[ \t]*(#{1,6}|[-*•]|\d+[.)]|\|) ", re.MULTILINE),
    "calculator notes": re.compile(r"<<[^<>]{1,80}>>"),
}
UNEQUAL_STEPS = 1.5
FAVOURED = 3
"""How many times as often one group must use a state, for the state to mark that group."""
HABIT = 2
"""How many times as often that group must use the state's markup."""


def confounds(corpus: Corpus, sequences: Sequences, groups: pd.DataFrame) -> list[str]:
    """Warnings about the contrasts that the `groups` table lists."""
    made = set(groups["contrast"])
    found = [
        "correct" in made and _ungraded(corpus),
        "group" in made and _unpaired(corpus),
    ]
    if "group" in made:
        compared = groups.loc[groups["contrast"] == "group", "group"].tolist()
        found += formatting_confounds(corpus, sequences, compared)
    return [sentence for sentence in found if sentence]


def formatting_confounds(corpus: Corpus, sequences: Sequences, names: Sequence[str]) -> list[str]:
    """Warnings that the groups of these names differ in layout, rather than in reasoning.

    Only their finished traces count.
    """
    group = label_numbers([trace.group for trace in corpus.traces], list(names))
    group = np.where(corpus.cut_off, -1, group)[corpus.trace_index]
    names = list(map(group_title, names))
    rows = np.flatnonzero(group >= 0)
    rows = rows[sample_rows(len(rows), 5 * REFIT_SAMPLE, 0)]
    return [
        *_unequal_steps(corpus, group, names),
        *_markup_states(corpus, sequences, rows, group[rows], names),
    ]


def _ungraded(corpus: Corpus) -> str | None:
    n = sum(outcome(t) in ("cut_off", "unreadable") for t in corpus.traces)
    if not n:
        return None
    return Note(
        f"Comparisons of right with wrong leave out {n} of {len(corpus.traces)} traces "
        "whose answer was cut off or unreadable."
    )


def _unpaired(corpus: Corpus) -> str | None:
    by_id = defaultdict(list)
    for trace, question in zip(corpus.traces, corpus.question_index.tolist(), strict=True):
        if trace.id is not None:
            by_id[trace.id].append((trace.group, question))
    shared = [rows for rows in by_id.values() if len({group for group, _ in rows}) > 1]
    n = sum(len({question for _, question in rows}) > 1 for rows in shared)
    if not n:
        return None
    return (
        f"{n} ids have a different question text in different groups. Traces are paired by that "
        "text, so these count as different questions."
    )


def _unequal_steps(corpus: Corpus, group: Ints, names: Sequence[str]) -> Iterator[str]:
    sizes = np.array([corpus.n_tokens[group == number].mean() for number in range(len(names))])
    if sizes.max() >= UNEQUAL_STEPS * sizes.min():
        longest, shortest = names[int(sizes.argmax())], names[int(sizes.argmin())]
        yield (
            f"The groups' steps differ in size: {sizes.max():.0f} tokens in "
            f"{longest}, {sizes.min():.0f} in {shortest}. A transition "
            "is then not the same thing in both, so their chains and shares of steps can differ "
            "by that alone. Compare their shares of tokens instead."
        )


def _markup_states(
    corpus: Corpus, sequences: Sequences, rows: Ints, group: Ints, names: Sequence[str]
) -> Iterator[str]:
    """States that one group favours, and whose steps mostly hold markup that it favours too."""
    states, questions = sequences.states[rows], corpus.question_index[corpus.trace_index[rows]]
    sizes = np.bincount(group, minlength=len(names)).clip(min=1)
    marked: dict[str, Bools] = {}
    for state in np.unique(states):
        inside = states == state
        rates = np.bincount(group[inside], minlength=len(names)) / sizes
        most, least = group == rates.argmax(), group == rates.argmin()
        n_questions = len(np.unique(questions[inside & most]))
        if rates.max() < FAVOURED * rates.min() or n_questions < MIN_QUESTIONS:
            continue
        marked = marked or _markup_of([corpus.texts[row] for row in rows])
        habits = {
            kind: has[inside & most].mean()
            for kind, has in marked.items()
            if has[most].sum() / most.sum() > HABIT * has[least].sum() / max(least.sum(), 1)
        }
        kind = max(habits, key=habits.__getitem__, default=None)
        if kind and habits[kind] >= 0.5:
            one, other = names[rates.argmax()], names[rates.argmin()]
            doubt = Finding(
                "{state} may be {one}'s formatting, not its reasoning: it has {most:.0%} of "
                "{one}'s steps and {least:.0%} of {other}'s, and {habit:.0%} of {one}'s steps in "
                "it hold {kind}, against {usual:.0%} of all {other}'s steps.",
                state=State(int(state)),
                one=one,
                other=other,
                most=rates.max(),
                least=rates.min(),
                habit=habits[kind],
                kind=kind,
                usual=marked[kind][least].mean(),
            )
            yield RunWarning.of(doubt)


def _markup_of(texts: Sequence[str]) -> dict[str, Bools]:
    return {
        kind: np.array([pattern.search(text) is not None for text in texts])
        for kind, pattern in MARKUP.items()
    }
