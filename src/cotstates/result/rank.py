"""How much a finding or a warning matters, which orders a summary and decides what is printed."""

from enum import IntEnum


class Rank(IntEnum):
    """Give one to a `Finding`, as a value that its template leaves out. The lowest comes first."""

    EXPERIMENT = 0
    """The result of what the run was asked to test: an intervention, a risk, or the paper's rho."""
    COMPARISON = 1
    """How its traces differ: over checkpoints, between groups, around tool calls."""
    DESCRIPTION = 2
    """What they do, all taken together."""
    LIMIT = 3
    """How far to trust the above. For a warning: it calls for action, as one does by default."""
    DETAIL = 4
    """Left to the report, and to `verbose`."""
