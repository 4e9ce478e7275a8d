"""What states, groups and models are called."""

from cotstates.display.text import one_line, shorten
from cotstates.result.method import stored_labeller
from cotstates.result.record import Result
from cotstates.traces.groups import is_bare_number

LONGEST_NAME = 100


def text_of(cell: object) -> str:
    """A table's text cell, which may be missing."""
    return cell if isinstance(cell, str) else ""


def state_titles(analysis: Result, width: int = 28) -> list[str]:
    """Each state's whole name, or else as many of its distinctive words as fit in `width`."""
    states = analysis.states
    return [
        one_line(text_of(name), LONGEST_NAME) or _leading_words(text_of(words), width)
        for name, words in zip(states["name"], states["words"], strict=True)
    ]


def _leading_words(words: str, width: int) -> str:
    kept = one_line(words).split(", ")
    while len(kept) > 1 and len(", ".join(kept)) > width:
        kept.pop()
    return shorten(", ".join(kept), width)


def group_title(name: str) -> str:
    """For a sentence, in which a bare number would be read as an amount."""
    return f"group {name}" if is_bare_number(name) else name


def quoted_group(name: str, noun: str = "") -> str:
    """For a finding, in which a name such as `direct` would be read as a word."""
    return group_title(name) if is_bare_number(name) else f"{noun} `{name}`".lstrip()


def numbered_by_position(analysis: Result) -> bool:
    """A taxonomy's roles keep their numbers in every run, so these say nothing of order."""
    return not stored_labeller(analysis.settings).has_fixed_numbers


def reader_of(analysis: Result) -> str:
    return str(analysis.settings.get("model", {}).get("name") or "unknown")


def dataset_of(analysis: Result) -> str:
    dataset = analysis.settings.get("dataset", {})
    return str(dataset.get("label") or dataset.get("name") or "traces")
