"""Which findings of a run lead to no step."""

import re

from cotstates.analyses import registry
from cotstates.display.trace_states import TraceStates
from cotstates.report.page.links import Links

OF_THE_METHOD = re.compile(
    "have not been checked on these traces|which an audit cannot correct|"
    "^No shares or places are|^There are too few questions|^Yu et al.'s test, .* cannot be made"
)
"""Remarks that are about no step or trace."""


def unlinked(run):
    links, names = Links(run, TraceStates.of(run)), run.states["name"].tolist()
    findings = registry.findings_of(run)
    bare = [found.sentence(names) for found in findings if not links.of_finding(found.links)]
    return [sentence for sentence in bare if not OF_THE_METHOD.search(sentence)]
