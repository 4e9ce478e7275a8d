"""What the report's trace browser holds: traces, and real pairs of steps behind each transition.

The traces that the page names, or that top an order, are always there. The others, and the pairs,
are seeded samples of as many as fit.
"""

import json
import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cotstates.arrays import Bools
from cotstates.display.declarations import Annotations, Loops, Row, Score, rows
from cotstates.display.formats import percent, probability, probability_interval
from cotstates.display.naming import LONGEST_NAME, state_titles, text_of
from cotstates.display.palette import ink_on, state_colour
from cotstates.display.text import one_line
from cotstates.display.trace_states import TraceStates
from cotstates.report.page.links import Links, group_of, outcome_of, stretches
from cotstates.report.page.markdown import excerpt, opening, rendered, rendered_answer
from cotstates.report.page.templates import encodable
from cotstates.result.record import Result
from cotstates.traces.loading.gold_answers import GOLD_FIELDS
from cotstates.traces.records import Trace

LEAST_TYPICAL = 8
TOP_OF_AN_ORDER = 3
FEWEST_TRACES = 20
FEWEST_SAMPLED = 5
PINNED_BYTES = 15_000_000
WHOLE_TRACE_BYTES = 400_000
"""For a pinned trace: 30,000 tokens with their formulas typeset, or 80,000 without."""
SHORTEST_EXCERPT = 100

PAIR_BYTES = 700_000
PAIR_SLACK = 50_000
PAIRS_PER_TRANSITION = 5
MOST_TRANSITIONS = 1600


T = TypeVar("T")


def browser_data(
    run: Result, links: Links, annotations: Annotations, pinned: Sequence[int], room: int
) -> str:
    """The JSON that the page's script reads. Only `pinned` traces can take it past `room` bytes."""
    seed, record = int(run.settings.get("seed", 0)), _recorder(run, links, annotations)
    sequences = links.sequences
    data = _frame(run, sequences, annotations) | {
        **links.totals(),
        "transitions": _sample_pairs(run, seed, PAIR_BYTES),
        "pinned": len(pinned),
    }
    room -= _size_of_json(data) + PAIR_SLACK
    share = max(WHOLE_TRACE_BYTES, room // len(sequences.traces))
    allowance = min(share, PINNED_BYTES // max(len(pinned), 1))
    traces = [_render(_shrink(record(index), allowance), allowance) for index in pinned]
    room = max(room - _size_of_json(traces), room // 4)
    order = _sample_order(sequences, annotations, set(pinned), seed)
    sampled = _sample_traces(record, order, max(FEWEST_TRACES - len(pinned), FEWEST_SAMPLED), room)
    if len(sampled) < len(order):  # draw the pairs again, from traces that they can open
        bare = _size_of_json(_sample_pairs(run, seed, 0))
        room = _size_of_json(data["transitions"]) - bare + PAIR_SLACK
        data["transitions"] = _sample_pairs(run, seed, room, {each["index"] for each in sampled})
    return _script_json(data | {"traces": sorted(traces + sampled, key=itemgetter("index"))})


def chosen_data(run: Result, links: Links, annotations: Annotations, chosen: Sequence[int]) -> str:
    """The same for just these traces, whole, and with no pairs."""
    traces = [
        _render(each, sys.maxsize) for each in map(_recorder(run, links, annotations), chosen)
    ]
    return _script_json(
        _frame(run, links.sequences, annotations) | {"total": len(traces), "traces": traces}
    )


def tops_of_orders(run: Result, sequences: TraceStates, annotations: Annotations) -> list[int]:
    """The first traces in each order that the browser offers, over the whole run."""
    surprise = run.tables["traces"]["surprise"].to_numpy(float)
    orders = [surprise, -surprise, sequences.lengths]
    if score := annotations.score:
        orders += [score.of_traces, -score.of_traces]
    if loops := annotations.loops:
        orders.append(np.where(loops.of_traces > 0, loops.of_traces, np.nan))
    if annotations.notes:
        notes = (annotations.notes.get(trace.trace_id) for trace in sequences.traces)
        orders.append(np.array([1 + sum(bool(m) for _, m in n.steps) if n else 0 for n in notes]))
    return [
        index
        for values in orders
        for index in pd.Series(values).dropna().nlargest(TOP_OF_AN_ORDER).index
    ]


def least_typical_traces(run: Result, sequences: TraceStates) -> list[Row]:
    """The rows of `traces` with the highest mean held-out surprise, each with its index."""
    table = run.tables["traces"].reset_index(drop=True).dropna(subset="surprise")
    highest = table.nlargest(LEAST_TYPICAL, "surprise").reset_index()
    return [row | {"correct": sequences.traces[row["index"]].is_right} for row in rows(highest)]


def least_typical_transitions(run: Result) -> list[Row]:
    """The kinds of transition with the highest mean held-out surprise, if above the average."""
    steps = run.steps
    states = steps["state"].to_numpy()
    moves = pd.DataFrame(
        {"source": np.roll(states, 1), "target": states, "bits": steps["surprise"].astype(float)}
    ).dropna()
    kinds = moves.groupby(["source", "target"], as_index=False)["bits"].agg(["mean", "size"])
    kinds = kinds[kinds["mean"] >= moves["bits"].mean()]
    return rows(kinds.nlargest(LEAST_TYPICAL, "mean"))


def _state_keys(run: Result) -> list[Row]:
    """Each state's title and colours."""
    names, colours = run.states["name"], map(state_colour, range(len(run.states)))
    return [
        {"title": title, "is_named": bool(text_of(name)), "colour": colour, "ink": ink_on(colour)}
        for title, name, colour in zip(state_titles(run), names, colours, strict=True)
    ]


def _frame(run: Result, sequences: TraceStates, annotations: Annotations) -> Row:
    score = annotations.score
    return {
        "seed": int(run.settings.get("seed", 0)),
        "states": _state_keys(run),
        "total": len(sequences.traces),
        "score": score and {"name": score.name, "flag": score.flag},
        "traces": [],
        "selections": {},
        "census": [],
    }


def _sample_order(
    sequences: TraceStates, annotations: Annotations, held: Collection[int], seed: int
) -> list[int]:
    """The other traces in a seeded order, but those with notes first."""
    shuffled = np.random.default_rng(seed).permutation(len(sequences.traces)).tolist()
    shuffled.sort(key=lambda index: sequences.traces[index].trace_id not in annotations.notes)
    return [index for index in shuffled if index not in held]


def _sample_traces(
    record: Callable[[int], Row], order: Sequence[int], fewest: int, room: int
) -> list[Row]:
    """As many as fit in `room` bytes, and so shortened that the `fewest` do."""
    fewest = min(fewest, len(order))
    allowance = room // max(fewest, 1) - len(",")
    # A long trace's formulas may take the room that others leave, but none of their places.
    for share in (3, 1):
        records = (_render(_shrink(record(index), allowance), share * allowance) for index in order)
        if len(held := list(_while_they_fit(records, room))) >= fewest:
            break
    return held


def _recorder(run: Result, links: Links, annotations: Annotations) -> Callable[[int], Row]:
    """What gives the whole record of a trace, by its index."""
    sequences, notes, score = links.sequences, annotations.notes, annotations.score
    texts, labels = run.steps["text"].array, run.steps["label"].array
    step_bits = run.steps["surprise"].to_numpy(float)
    confidence = run.steps.reindex(columns=["confidence"])["confidence"].to_numpy(float)
    trace_bits = run.tables["traces"]["surprise"].to_numpy(float)

    def record(index: int) -> Row:
        trace, span = sequences.traces[index], sequences.rows(index)
        columns = (sequences.states, texts, step_bits, labels, confidence)
        steps = zip(*(column[span] for column in columns), strict=True)
        return {
            "index": index,
            "id": one_line(trace.trace_id, 120),
            "question": trace.question,
            "answer": _reference_answer(trace),
            "extracted_answer": trace.extracted_answer and one_line(trace.extracted_answer, 300),
            "group": group_of(trace),
            "outcome": outcome_of(trace),
            "selected": links.stretches(index),
            "surprise": _json_number(trace_bits[index]),
            "length": int(sequences.lengths[index]),
            "steps": [_step(*step) for step in steps],
            "rendered": {"steps": []},
            **(_loops(annotations.loops, index, span) if annotations.loops else {}),
            **(_scores(score, index, span) if score else {}),
            **({"notes": asdict(notes[trace.trace_id])} if trace.trace_id in notes else {}),
        }

    return record


def _reference_answer(trace: Trace) -> str | None:
    """A file that brings its own grades is not graded, so its reference stays among the extras."""
    given = (trace.answer, *map(trace.extra.get, GOLD_FIELDS))
    return next((one_line(each, 300) for each in given if each not in (None, "")), None)


def _sample_pairs(
    run: Result, seed: int, room: int, preferred: Collection[int] = ()
) -> dict[str, dict[str, Any]]:
    """By "from-to", each transition that was seen, with pairs from `preferred` traces first."""
    table = run.tables["transitions"]
    seen = table[table["count"] > 0].nlargest(MOST_TRANSITIONS, "count")
    transitions: dict[str, dict[str, Any]] = {
        f"{row['from_state']}-{row['to_state']}": {
            "count": row["count"],
            "probability": f"{probability(row['probability'])} "
            + probability_interval(row["low"], row["high"]),
            "pairs": [],
        }
        for row in seen.to_dict("records")
    }
    width = 600 if len(seen) <= 100 else 240
    steps = {name: run.steps[name].array for name in ("trace_id", "step", "text", "state")}
    trace_of = np.cumsum(run.steps["step"].to_numpy() == 1) - 1

    def pair_at(row: int) -> dict[str, Any]:
        texts = [opening(steps["text"][each], width) for each in (row - 1, row)]
        return {
            "key": f"{steps['state'][row - 1]}-{steps['state'][row]}",
            "id": one_line(steps["trace_id"][row], 120),
            "step": int(steps["step"][row - 1]),
            "trace": int(trace_of[row]),
            "texts": texts,
            "rendered": [rendered(text) for text in texts],
        }

    pairs = map(pair_at, _arrivals(run, seed, np.isin(trace_of, list(preferred))))
    for pair in _while_they_fit((pair for pair in pairs if pair["key"] in transitions), room):
        transitions[str(pair.pop("key"))]["pairs"].append(pair)
    return transitions


def _script_json(value: object) -> str:
    """JSON with no `<`, so that nothing in it can close its script element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return encodable(text.replace("<", r"\u003c"))


def _size_of_json(value: object) -> int:
    return len(_script_json(value).encode())


def _while_they_fit(items: Iterable[T], room: int) -> Iterator[T]:
    """Stops at the first item too large: skipping it would favour short ones."""
    for item in items:
        room -= _size_of_json(item) + len(",")
        if room < 0:
            return
        yield item


def _json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _scores(score: Score, trace: int, span: slice) -> Row:
    flagged = np.flatnonzero(score.is_flagged[span])
    return {
        "score": round(float(score.of_traces[trace]), 4),
        "step_scores": score.of_steps[span].round(3).tolist(),
        "flagged": int(flagged[0]) if len(flagged) else None,
    }


def _loops(loops: Loops, trace: int, span: slice) -> Row:
    is_looping = loops.is_looping[span]
    starts, ends = stretches(is_looping, 1 + np.arange(len(is_looping)))
    return {
        "loop_share": float(loops.of_traces[trace]),
        "looping": np.column_stack([starts, ends - starts]).tolist(),
    }


def _step(state: int, text: str, bits: float, label: object, confidence: float) -> list[Any]:
    """[state, text, surprise, label, confidence]: a list, as keys would fill the page."""
    notes = [
        one_line(text_of(label), LONGEST_NAME),
        "" if np.isnan(confidence) else percent(confidence),
    ]
    while notes and not notes[-1]:
        notes.pop()
    return [int(state), text.strip(), _json_number(round(float(bits), 3)), *notes]


def _render(record: Row, allowance: int) -> Row:
    """Add the trees of its Markdown and LaTeX, as far as its allowance goes. 0 is plain text."""
    trees = {key: rendered_answer(record[key] or "") for key in ("answer", "extracted_answer")}
    trees["question"] = rendered(record["question"])
    room = allowance - _size_of_json(record)
    kept = dict(_while_they_fit((item for item in trees.items() if item[1]), room))
    steps = (rendered(text) or 0 for _, text, *_ in record["steps"])
    room -= _size_of_json(kept)
    return record | {"rendered": kept | {"steps": list(_while_they_fit(steps, room))}}


def _shrink(full: Row, allowance: int) -> Row:
    """Shorten the longest texts first; drop the last steps only if that is not enough."""
    record, width, n_steps = full, allowance, full["length"]
    notes = full.get("notes")
    while _size_of_json(record) > allowance and n_steps:
        if width > SHORTEST_EXCERPT:
            width = max(width // 2, SHORTEST_EXCERPT)
        else:
            n_steps //= 2
        longest = max(len(full["question"]), *(len(step[1]) for step in full["steps"]))
        width = min(width, max(longest, SHORTEST_EXCERPT))
        record = full | {
            "shortened": True,
            **({"step_scores": full["step_scores"][:n_steps]} if "step_scores" in full else {}),
            **({"notes": notes | _first_notes(notes, n_steps, width)} if notes else {}),
            "question": excerpt(full["question"], width),
            "steps": [
                [state, excerpt(text, width), *rest]
                for state, text, *rest in full["steps"][:n_steps]
            ],
        }
    return record


def _first_notes(notes: Row, n_steps: int, width: int) -> Row:
    details = [excerpt(text, width) for text in notes["details"][: n_steps + 1]]
    return {"steps": notes["steps"][:n_steps], "details": details}


def _arrivals(run: Result, seed: int, is_preferred: Bools) -> list[int]:
    """Rows of second steps: one for every transition, then a second for each, and so on."""
    states = run.steps["state"].to_numpy(np.int64)
    steps = np.random.default_rng(seed).permutation(np.flatnonzero(run.steps["step"] > 1))
    steps = steps[np.argsort(~is_preferred[steps], kind="stable")]
    cell = states[steps - 1] * len(run.states) + states[steps]
    turn = pd.Series(steps).groupby(cell).cumcount().to_numpy()
    return [int(row) for each in range(PAIRS_PER_TRANSITION) for row in steps[turn == each]]
