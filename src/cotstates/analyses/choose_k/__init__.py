"""How many states to report, from a sweep over `k_clu`. It adds nothing to a single run.

`rule` judges each value, `decision` says in words what to report, `sweep` gives the tables, and
`figures` draws how the states split.
"""

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep


class ChooseK(Analyser):
    """The choice of k. It reads the metrics that the controls put in each run."""

    name = "choose_k"
    stage = "evidence"
    place = 15

    def analyse(self, context: Context) -> Evidence:
        return Evidence()

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.choose_k.sweep import compare

        return compare(sweep)
