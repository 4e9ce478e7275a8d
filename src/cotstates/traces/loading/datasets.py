"""Load questions or traces as a `dataset` config describes them: read, join, select, convert."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cotstates.errors import CotstatesError, require
from cotstates.support.notes import Note
from cotstates.traces.extra_fields import normalise_name
from cotstates.traces.loading import coerce
from cotstates.traces.loading.chat import (
    extract_user_messages,
    has_chat_template,
    strip_chat_templates,
    with_openers,
)
from cotstates.traces.loading.fields import Fields, Record, Row, as_row, check_fields_exist
from cotstates.traces.loading.file_formats import Layout, read_rows, rows_of
from cotstates.traces.loading.gold_answers import (
    find_gold_field,
    option_numbers_to_letters,
    read_scores,
    with_prompt_options,
)
from cotstates.traces.loading.lm_eval import unpack_lm_eval_targets, with_lm_eval_details
from cotstates.traces.loading.paths import distinct_names, find_files, is_run_traces_file
from cotstates.traces.loading.reasoning_fields import drop_partial_thinking, with_partial_thinking
from cotstates.traces.loading.samples import split_samples
from cotstates.traces.loading.server_replies import drop_failed_requests, fill_absent_responses
from cotstates.traces.loading.settings import DatasetSettings, HubSource, RowSettings
from cotstates.traces.loading.tool_tags import with_calls
from cotstates.traces.loading.trace_format import to_question, to_trace, trace_row
from cotstates.traces.loading.unpacking import (
    blank_missing_values,
    unpack_json_replies,
    unpack_lists,
)
from cotstates.traces.loading.where import rows_where
from cotstates.traces.records import Question, Trace

Item = TypeVar("Item", Question, Trace)


_FILE_GROUP = "group_of_file"
_PERHAPS_MISSING = ("none", "null", "nil", "na", "nan", "missing", "undefined", "-", "--", "?", ".")


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Questions to answer or traces to read; the other list is empty."""

    questions: list[Question]
    traces: list[Trace]
    notes: list[str]
    """What the user should be told about the loading."""


class _Source(NamedTuple):
    """The rows of one path, or of one Hub data set."""

    name: str
    rows: Iterable[Row]
    group: str | None = None
    note: str | None = None


def load_dataset(settings: DatasetSettings) -> Dataset:
    """Load the files or the Hub data set that the settings name.

    Several paths become a group each, and `limit` and `sample` apply to each.
    """
    return _load(_sources(settings), settings)


def load_items(items: Iterable[Any], settings: RowSettings) -> Dataset:
    """Python objects in place of a file's rows: mappings, traces, or the texts of questions."""
    name = settings.holds
    if isinstance(items, Mapping):
        rows = list(rows_of(items, name, _layout(settings)))
    else:
        rows = [_item_row(f"{name}[{index}]", item, settings) for index, item in enumerate(items)]
    require(rows, f"There are no {name}")
    return _load([_Source(name, rows)], settings)


def _load(sources: Iterable[_Source], settings: RowSettings) -> Dataset:
    dataset, select = Dataset(questions=[], traces=[], notes=[]), _select
    if settings.per_file:
        own = settings.fields.group or ()
        paths = (own, _FILE_GROUP) if isinstance(own, str) else (*own, _FILE_GROUP)
        settings = replace(settings, fields=replace(settings.fields, group=paths))
        select = _select_per_file
    for name, rows, group, note in sources:
        notes = [note] if note else []
        for path in settings.joined_paths:
            rows = _join_rows(rows, path, settings.join_on, notes)
        n_notes, chosen = len(notes), select(rows, settings, name, notes)
        if not chosen:  # one file of several may have no row that meets the condition
            require(settings.where and len(notes) > n_notes, f"{name} has no rows.")
        elif settings.holds_traces:
            dataset.traces.extend(_in_group(_traces_from(chosen, settings, notes), group, notes))
        else:
            questions = _questions_from(chosen, settings, notes)
            dataset.questions.extend(_in_group(questions, group, notes))
        # Each keeps its type, since a `Note` is not printed.
        dataset.notes.extend(type(note)(coerce.fix_surrogates(f"{name}: {note}")) for note in notes)
    require(dataset.traces or dataset.questions, f"No row meets dataset.where: {settings.where}")
    return dataset


def _item_row(where: str, item: Any, settings: RowSettings) -> Row:
    if isinstance(item, Trace):
        return trace_row(where, item)
    is_question = isinstance(item, str) and not settings.holds_traces
    return as_row(where, {"question": item} if is_question else item)


def _sources(settings: DatasetSettings) -> Iterator[_Source]:
    if settings.paths:
        found = [find_files(path, settings.split) for path in settings.paths]
        every = [file.resolve() for each in found for file in each.files]
        require(len(set(every)) == len(every), f"dataset.path names a file twice: {settings.path}.")
        for path, group, each in zip(settings.paths, settings.groups, found, strict=True):
            rows = _file_rows(each.files, _layout(settings))
            yield _Source(str(path), rows, group, each.note(per_file=settings.per_file))
    elif settings.hub.id:
        name = f"{settings.hub.id} ({settings.split})"
        yield _Source(name, _hub_rows(settings.hub, settings.split, name))
    else:
        yield _Source(settings.name, read_rows(Path(__file__).parent / str(settings.bundled)))


def _layout(settings: RowSettings) -> Layout:
    keys = settings.fields.first_keys("question", "messages", "response", "steps")
    key_field = settings.join_on if settings.join else "id"
    return Layout(settings.records, keys, key_field)


def _file_rows(files: list[Path], layout: Layout) -> Iterator[Row]:
    for file in files:
        is_exact = is_run_traces_file(file)
        yield from (row._replace(is_exact=is_exact, file=file) for row in read_rows(file, layout))


def _hub_rows(hub: HubSource, split: str | None, source: str) -> Iterator[Row]:
    import datasets

    try:
        rows = datasets.load_dataset(hub.id, hub.config, split=split, revision=hub.revision)
    except Exception as error:  # the library has no common base for its many failures
        raise CotstatesError(
            f"Could not load {source} from the Hugging Face Hub: {error}\n"
            "Check the network and dataset.split, or use a local copy with dataset.path=<file>."
        ) from error
    return (Row(f"{source}, row {number}", row) for number, row in enumerate(rows, 1))


def _select(
    rows: Iterable[Row], settings: RowSettings, source: str, notes: list[str]
) -> dict[int, Row]:
    """The chosen rows in their own order, by their number in the source."""
    if settings.one_per_id:
        rows = _first_of_each_id(rows, settings, notes)
    numbered: Iterable[tuple[int, Row]] = enumerate(rows, 1)
    if settings.where is not None:
        numbered = rows_where(numbered, settings, source, notes)
    chosen = list(islice(numbered, settings.limit))
    if settings.sample is not None:
        if settings.sample > len(chosen):
            notes.append(f"dataset.sample={settings.sample}, but there are {len(chosen)} rows.")
        # A prefix of one shuffle, so that a larger sample holds a smaller one and reuses its cache.
        random.Random(settings.seed).shuffle(chosen)
        chosen = sorted(chosen[: settings.sample])
    return dict(chosen)


def _select_per_file(
    rows: Iterable[Row], settings: RowSettings, source: str, notes: list[str]
) -> dict[int, Row]:
    """Each file's own choice of rows. They are then read together, so that all are read alike."""
    by_file, said = {}, list[str]()
    for file, own in groupby(rows, key=lambda row: row.file):
        by_file[file] = _select(own, settings, str(file or source), said).values()
    if said:  # one note for each of hundreds of files would bury all others
        sizes = [len(own) for own in by_file.values() if own]
        notes.append(f"took {sum(sizes)} rows, from {len(sizes)} of the {len(by_file)} files.")
    files = [file for file in by_file if file]
    names: dict[Path | None, str] = dict(zip(files, distinct_names(files), strict=True))
    chosen = [
        row._replace(data={**row.data, _FILE_GROUP: names[file]})
        if len(files) > 1 and Record(row, settings.fields).peek("group") is None
        else row
        for file, own in by_file.items()
        for row in own
    ]
    return dict(enumerate(chosen, 1))


def _first_of_each_id(
    rows: Iterable[Row], settings: RowSettings, notes: list[str]
) -> Iterable[Row]:
    """Drop rows that repeat both an id and its response, as a second lm_eval filter does."""
    first: dict[tuple[str | None, str], Row] = {}
    n_rows = 0
    for row in rows:
        record = Record(row, settings.fields)
        if not record.has("id"):
            raise record.missing("id")
        first.setdefault((record.get("id", coerce.to_name), repr(record.peek("response"))), row)
        n_rows += 1
    if n_rows > len(first):
        notes.append(Note(f"{n_rows} rows hold {len(first)} documents; each is counted once."))
    return first.values()


def _in_group(items: list[Item], group: str | None, notes: list[str]) -> list[Item]:
    if group is None:
        return items
    if any(item.group not in (None, group) for item in items):
        notes.append(f"each file is a group, so {group!r} replaces the rows' own groups.")
    return [replace(item, group=group) for item in items]


def _questions_from(
    rows: Mapping[int, Row], settings: RowSettings, notes: list[str]
) -> list[Question]:
    """`rows` are by their number in the source."""
    left_out: Counter[str] = Counter()
    too_large: set[str] = set()
    records = _records(rows.values(), settings)
    check_fields_exist(records, settings.required)
    blank_missing_values(records, settings.missing, notes)
    if settings.unpack:
        unpack_lists(records, notes)
    extract_user_messages(records, left_out)
    option_numbers_to_letters(records, settings.first_option, notes)
    questions = [
        to_question(
            record,
            default_id=f"{settings.name}-{number}",
            instruction=settings.instruction,
            first_option=settings.first_option,
            too_large=too_large,
        )
        for number, record in zip(rows, records, strict=True)
    ]
    if n_open := sum(question.answer is None for question in questions):
        notes.append(f"{n_open} of {len(questions)} questions have no answer and are not graded.")
    notes += _notes_on_left_out(left_out, too_large, "the last user message")
    return questions


def _traces_from(rows: Mapping[int, Row], settings: RowSettings, notes: list[str]) -> list[Trace]:
    """Convert the rows, a second time if the gold answers turn out to be in another field."""
    found: list[str] = []
    records, traces = _convert_traces(rows.values(), settings, found)
    if not all(row.is_exact for row in rows.values()):
        if path := find_gold_field(records, traces, notes):
            found.clear()
            regraded = replace(settings, fields=replace(settings.fields, answer=path))
            records, traces = _convert_traces(rows.values(), regraded, found)
        found += _notes_on_suspect_values(traces)
        if not settings.partial_thinking:
            traces = drop_partial_thinking(records, traces, found)
    if n_rendered := sum(map(has_chat_template, traces)):
        found.append(
            f"{n_rendered} prompts hold tokens of a chat template that was not taken off, and the "
            "reader adds its own. Give the user's message alone, or set dataset.fields.prompt=null."
        )
    notes += found
    return traces


def _convert_traces(
    rows: Iterable[Row], settings: RowSettings, notes: list[str]
) -> tuple[list[Record], list[Trace]]:
    """The stages of interpretation, in order. Rows that are exact skip them."""
    left_out: Counter[str] = Counter()
    too_large: set[str] = set()
    records = _records(rows, settings)
    is_exact = all(record.row.is_exact for record in records)
    if not is_exact:
        blank_missing_values(records, settings.missing, notes)
        records = drop_failed_requests(records, notes)
    check_fields_exist(records, settings.required)
    if not is_exact:
        if settings.unpack:
            unpack_lm_eval_targets(records)
            unpack_lists(records, notes)
        extract_user_messages(records, left_out)
        strip_chat_templates(records, notes)
        option_numbers_to_letters(records, settings.first_option, notes)
        fill_absent_responses(records, notes)
        records = split_samples(records, left_out, notes)
        read_scores(records, notes)
        if settings.unpack:
            unpack_json_replies(records, notes)
    traces = [
        to_trace(record, first_option=settings.first_option, left_out=left_out, too_large=too_large)
        for record in records
    ]
    traces = list(map(with_calls, traces))
    if not is_exact:
        traces = with_lm_eval_details(records, list(map(with_prompt_options, traces)), notes)
        traces = with_partial_thinking(records, traces)
        traces = with_openers(records, traces)
    asked = "first" if settings.fields.messages else "last"
    read = f"the {asked} user message and the assistant turns"
    notes += _notes_on_left_out(left_out, too_large, read)
    return records, traces


def _records(rows: Iterable[Row], settings: RowSettings) -> list[Record]:
    return [Record(row, settings.fields, ignore=settings.ignore) for row in rows]


def _notes_on_left_out(left_out: Counter[str], too_large: set[str], read: str) -> list[str]:
    notes: list[str] = []
    if left_out:
        counts = ", ".join(f"{kind} ({count})" for kind, count in left_out.most_common())
        notes.append(Note(f"read {read}; left out {counts}."))
    if too_large:
        notes.append(f"too large or binary, and not kept: {', '.join(sorted(too_large)):.200}.")
    return notes


def _notes_on_suspect_values(traces: list[Trace]) -> list[str]:
    notes = []
    answers = Counter(t.answer for t in traces if (t.answer or "").lower() in _PERHAPS_MISSING)
    for answer, count in answers.items():
        notes.append(
            f"{count} answers are {answer!r}, and are graded as text. If that means that there is "
            "none, put it in dataset.missing."
        )
    if all(trace.question == trace.id for trace in traces):
        notes.append(
            "the questions are only ids, so the reader does not see what was asked. Add the "
            "requests with dataset.join=<file>, and read a batch's output with dataset=batch."
        )
    return notes


def _join_rows(rows: Iterable[Row], path: Path, key: str, notes: list[str]) -> Iterator[Row]:
    """Add to each row the fields of the row with the same `key` in another file.

    A field that both rows have, with different values, is added as `joined_<name>`.
    """
    others = _by_id(path, key)
    unused = dict.fromkeys(others)
    for row in rows:
        id = _join_id(row, key)
        require(id in others, f"{row.where}: {path} has no row whose {key} is {id!r}.")
        unused.pop(id, None)
        own = {normalise_name(name): value for name, value in row.data.items()}
        added = {}
        for name, value in others[id].data.items():
            if normalise_name(name) not in own:
                added[name] = value
            elif str(own[normalise_name(name)]) != str(value):
                added[f"joined_{name}"] = value
        yield row._replace(data={**row.data, **added})
    if unused:
        notes.append(
            f"{len(unused)} of the {len(others)} rows of {path} have no row here, such as "
            f"{next(iter(unused))!r}, and count nowhere."
        )


def _by_id(path: Path, key: str) -> dict[str, Row]:
    layout = Layout(row_keys=frozenset({normalise_name(key)}), key_field=key)
    rows: dict[str, Row] = {}
    for file in find_files(path).files:
        for row in read_rows(file, layout):
            first = rows.setdefault(id := _join_id(row, key), row)
            require(
                first is row or first.data == row.data,
                f"{row.where}: the {key} {id!r} is also at {first.where}, so it is unclear "
                "which of the two to join.",
            )
    return rows


def _join_id(row: Row, key: str) -> str:
    id = Record(row, Fields(id=key)).get("id", coerce.to_name)
    require(id, f"{row.where}: no {key!r} to join by. Name the field with dataset.join_on=<name>.")
    return str(id)
