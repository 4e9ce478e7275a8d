"""report.html: one file that explains a run and lets you read its traces.

This is the frame: the header, the summary, the figures, the trace browser and the details. The
analyses give the sections between them.
"""

import re
from collections.abc import Collection, Mapping

from markupsafe import Markup

from cotstates.analyses import registry
from cotstates.analyses.base import MIDDLE_PLACE
from cotstates.display.declarations import Annotations, Row, for_run, rows
from cotstates.display.naming import dataset_of, reader_of, state_titles
from cotstates.display.trace_states import TraceStates, what_shares_count
from cotstates.report.brief import brief_of
from cotstates.report.page.browser import (
    PINNED_BYTES,
    browser_data,
    chosen_data,
    least_typical_traces,
    least_typical_transitions,
    tops_of_orders,
)
from cotstates.report.page.links import Links
from cotstates.report.page.templates import Images, inline_images, render, render_section
from cotstates.report.summary import headline_metrics, size_of, what_states_are
from cotstates.result.method import stored_labeller
from cotstates.result.provenance import part_name, roles_reader
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.support.mappings import flatten

USUAL_BYTES = 5_000_000
MOST_BYTES = USUAL_BYTES + PINNED_BYTES
IMAGE_BYTES = 1_800_000
MOST_LINKS = 10
"""Of one finding."""

_DATA_SLOT = "<!--data-->"  # users' text cannot hold this once it is escaped
_LINK = re.compile(r'<button [^<>]*data-trace="(\d+)"')  # nor this


def render_page(run: Result, figures: Mapping[str, bytes] | None = None) -> str:
    """The report. `figures` is from `render_figures`: None draws them, empty leaves them out."""
    if figures is None:
        from cotstates.report.figures import render_figures  # Matplotlib is slow to import

        figures = render_figures(run)
    sequences, images = TraceStates.of(run), inline_images(figures, IMAGE_BYTES)
    least_typical = least_typical_traces(run, sequences)
    annotations, legends = _annotations(run)
    index = {trace.trace_id: at for at, trace in enumerate(sequences.traces)}
    links = Links(run, sequences)
    page = render(
        "report.html",
        **_summary(run),
        findings=_findings(run, links),
        **_sections(run, images, index, links),
        link=links.link,
        trace_index=index,
        setup=_setup(run),
        method=_method(run),
        are_roles=stored_labeller(run.settings).has_predefined_states,
        images=images,
        gallery=_gallery(run) if figures else [],
        least_typical=least_typical,
        rare_transitions=least_typical_transitions(run),
        **_controls(run, annotations, legends),
        settings=flatten(run.settings),
    )
    pinned = [
        *map(int, _LINK.findall(page)),
        *(index[trace_id] for trace_id in annotations.linked if trace_id in index),
        *tops_of_orders(run, sequences, annotations),
    ]
    room = USUAL_BYTES - len(page.encode())
    data = browser_data(run, links, annotations, links.pinned(pinned), room)
    return page.replace(_DATA_SLOT, data)


def render_traces(run: Result, trace_ids: Collection[str]) -> str:
    """A page with only the browser, and in it these traces, whole."""
    sequences, (annotations, legends) = TraceStates.of(run), _annotations(run)
    chosen = [at for at, trace in enumerate(sequences.traces) if trace.trace_id in trace_ids]
    page = render(
        "chosen.html",
        analysis=run,
        states=rows(run.states),
        titles=state_titles(run),
        **_controls(run, annotations, legends),
    )
    return page.replace(_DATA_SLOT, chosen_data(run, Links(run, sequences), annotations, chosen))


def notebook_html(run: Result) -> str:
    """A compact view with no script, whose styles touch nothing around it."""
    note = what_shares_count(run)
    return render("notebook.html", **_summary(run), brief=brief_of(run), shares_note=note)


def _annotations(run: Result) -> tuple[Annotations, list[str]]:
    """Those of all the analyses, and their legends."""
    annotated = [each.annotations(run) for each in registry.in_shown_order()]
    joined = Annotations(
        notes={trace_id: note for each in annotated for trace_id, note in each.notes.items()},
        linked=[trace_id for each in annotated for trace_id in each.linked],
        score=next((each.score for each in annotated if each.score), None),
        loops=next((each.loops for each in annotated if each.loops), None),
    )
    return joined, [each.legend for each in annotated if each.legend]


def _controls(run: Result, annotations: Annotations, legends: list[str]) -> dict[str, object]:
    """What the trace browser offers."""
    return {
        "legends": legends,
        "score": annotations.score,
        "has_notes": bool(annotations.notes),
        "has_loops": bool(annotations.loops),
        "has_surprise": run.tables["traces"]["surprise"].nunique() > 1,
    }


def _findings(run: Result, links: Links) -> dict[str, list[Row]]:
    """By where they stand: first, under how far to trust those, or last."""
    names, parts = run.states["name"].tolist(), {Rank.LIMIT: "limits", Rank.DETAIL: "details"}
    told: dict[str, list[Row]] = {"main": [], "first_limits": [], "limits": [], "details": []}
    by_analysis = registry.findings_by_analysis(run)
    findings = registry.by_rank(by_analysis)
    first = registry.limits_of_experiments(by_analysis)
    for found in findings:
        part = parts.get(found.rank or Rank.EXPERIMENT, "main")
        told["first_limits" if found in first else part].append(
            {
                "sentence": found.sentence(names),
                "sections": found.sections,
                "links": links.of_finding(found.links[:MOST_LINKS]),
                "is_lesser": found.rank != findings[0].rank,
            }
        )
    return told


def _summary(run: Result) -> dict[str, object]:
    return {
        "analysis": run,
        "meaning": what_states_are(run),
        "size": size_of(run),
        "states": rows(run.states),
        "titles": state_titles(run),
        "metric_rows": headline_metrics(run),
        "metrics": registry.declared_metrics(),
    }


def _setup(run: Result) -> dict[str, str]:
    """What a reader must know of a run before any of its numbers."""
    settings = run.settings
    flat = flatten(settings)
    stand_in = " (a stand-in)" if settings.get("stand_in") else ""
    if flat.get("embedding.kind") not in ("reader", "words"):
        model_is = "Read by"
    elif registry.requested(settings):
        model_is = "Model tested"
    else:
        model_is = "Read by" if reader_of(run) == roles_reader(run) else "Tokenizer only"
    facts = {
        "Data": dataset_of(run),
        "Written by": settings.get("writer") or "not named in the data",
        "Read by": roles_reader(run),
        model_is: reader_of(run) + stand_in,
    }
    if flat.get("embedding.random_weights"):
        facts["Read by"] = f"{roles_reader(run) or reader_of(run)} with random weights"
    return {name: str(value) for name, value in facts.items() if value}


def _method(run: Result) -> dict[str, str]:
    simulation = run.settings.get("simulation", {})
    start = "real starts and lengths" if simulation.get("matched") else simulation.get("start")
    facts = {
        "Embedding": part_name(run.settings.get("embedding", {})),
        "Clustering": part_name(run.settings.get("clustering", {})),
        "Rollouts' start": start,
    }
    return {name: str(value) for name, value in facts.items() if value}


def _sections(
    run: Result, images: Images, index: Mapping[str, int], links: Links
) -> dict[str, list[Markup]]:
    """All that the analyses write, by where in the page it goes."""
    values = {"analysis": run, "images": images, "titles": state_titles(run), "trace_index": index}
    values["link"] = links.link
    slots: dict[str, list[Markup]] = {
        "sections_before": [],
        "diagnostics": [],
        "sections_after": [],
    }
    for analyser in registry.in_shown_order():
        slot = "sections_before" if analyser.place < MIDDLE_PLACE else "sections_after"
        if section := analyser.section(run):
            slots[slot].append(render_section(section, **values))
        if diagnostics := analyser.diagnostics(run):
            slots["diagnostics"].append(render_section(diagnostics, **values))
    return slots


def _gallery(run: Result) -> list[tuple[str, str, str, bool]]:
    """The name, title and caption of each figure that no section shows, and whether it is wide."""
    figures = sorted(registry.declared_figures().items(), key=lambda item: not item[1].leads)
    return [
        (name, figure.title, for_run(figure.caption, run), for_run(figure.is_wide, run))
        for name, figure in figures
        if figure.title
    ]
