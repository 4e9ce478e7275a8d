"""What a run's shares are of: the states themselves, or roles that a labeller may mistake."""

from enum import StrEnum

from cotstates.result.record import Result


class Basis(StrEnum):
    """The `basis` column of `profile`."""

    STATES = "states"
    """Clusters and given labels, about which nothing can be mistaken."""
    MARKS = "marks"
    """What a labeller marks, whose error is unknown."""
    USUAL_ERROR = "usual_error"
    """The same, with intervals that cover its error as measured on other traces."""
    AUDIT = "audit"
    """Corrected by an audit of these traces."""


_NOTES = {
    Basis.MARKS: "Each share is the share that the labeller marks, mistakes included.",
    Basis.USUAL_ERROR: "The shares are as the labeller marks them, mistakes included.",
    Basis.AUDIT: "The shares are corrected by the audit; all else is as the labeller marks it.",
}


MARKED = "steps marked `{state}`"


def steps_of_a_state(basis: Basis) -> str:
    """Part of a finding's template. It says so where the role is only a labeller's mark."""
    return MARKED if basis in (Basis.MARKS, Basis.USUAL_ERROR) else "`{state}` steps"


def basis_of(run: Result) -> Basis:
    return Basis(run.tables["profile"]["basis"].iloc[0] if "profile" in run.tables else "states")


def basis_note(run: Result) -> str:
    """For wherever shares are shown. Empty if they are of the states themselves."""
    return _NOTES.get(basis_of(run), "")
