"""What the interventions have in common, from end to end."""

import json
from dataclasses import dataclass

import pandas as pd
import pytest
from playwright.sync_api import expect

import cotstates as cs
from cotstates.analyses import registry
from cotstates.analyses.evidence import measured
from cotstates.analyses.interventions import ContinuationAnalyser
from cotstates.analyses.interventions.points import select_traces
from cotstates.interventions.settings import Intervention
from tests import tiny
from tests.analyses.interventions.writer import METHOD, rows, script
from tests.report.page.conftest import visit  # noqa: F401 (a fixture)


@pytest.mark.parametrize("kind", ["answer", "branch"])
def test_a_server_that_starts_afresh_is_refused(scripted, tiny_settings, kind):
    generation = script(scripted, can_continue=False)
    with pytest.raises(cs.CotstatesError, match="cannot continue a response"):
        cs.analyse(rows(), **tiny_settings | METHOD, intervention=kind, generation=generation)


def test_another_model_than_the_writer_is_named_wherever_a_number_shows(tiny_settings, visit):  # noqa: F811
    run = cs.analyse(rows(), **tiny_settings | METHOD, intervention=cs.Answer(max_new_tokens=2))
    assert any("cut off in their first line" in text for text in run.warnings)
    note = "tiny, which is not known to have written"
    told, trust = " ".join(str(run).split()).split("How far to trust it: ")
    assert trust.startswith("This rests on") and trust.count("not known to have written") == 1
    assert note in trust and note not in told and run.metrics["intervened_on_writer"] == 0
    assert note in " ".join(" ".join(t.get_text() for t in run.draw("early_exit").texts).split())
    assert any(note in text for text in cs.compare(run).notes)
    page = visit(run)
    for section in ("#intervention", "#traces"):
        expect(page.locator(section)).to_contain_text(note)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"intervention": "branch"}, "need a gold `answer`"),
        ({"intervention": "steer"}, "call `steer`"),
        ({"intervention": "answer", "segmentation": cs.Segmentation(part="answer")}, "its start"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_model_runs(
    tiny_settings, passes, changes, message
):
    with pytest.raises(cs.CotstatesError, match=message):
        cs.analyse(rows(answer=None), **tiny_settings | changes)
    assert passes == {"read": 0, "written": 0}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["answer", "branch"])
def test_shards_fill_the_cache_for_the_final_run(project, passes, kind, capsys):
    # Two models and no groups: only grading makes groups of them, and a shard must foresee that.
    given = zip(tiny.text_traces()[:6], "aaaaab", strict=True)
    lines = [json.dumps(r | {"answer": "7", "group": None, "model": m}) + "\n" for r, m in given]
    (project.folder / "six.jsonl").write_text("".join(lines))
    command = [*project.on_traces, "dataset.path=six.jsonl", "generation.max_new_tokens=12"]
    command += [f"intervention={kind}", "intervention.traces=4", "shard.count=2"]
    command += [
        {"answer": "intervention.max_new_tokens=16", "branch": "intervention.rollouts=2"}[kind]
    ]
    project.call(*command, "shard.index=0")
    with pytest.raises(SystemExit):
        project.call(*command, "cache_only=true")
    assert "Missing: shard.count=2 shard.index=1" in "".join(printed := capsys.readouterr())
    assert "Cost: " in "".join(printed)
    project.call(*command, "shard.index=1")
    project.call(*command, "cache_only=true")
    (folder,) = project.run_folders()
    table = {"answer": "forced", "branch": "continuations"}[kind]
    assert passes["written"] == len(pd.read_parquet(folder / f"tables/{table}.parquet"))
    assert project.logged()[-1].data.params["intervention"] == kind


@dataclass(frozen=True, kw_only=True)
class Count(Intervention):
    kind = "count"

    traces: int

    @property
    def title(self):
        return f"count {self.traces}"


class Counting(ContinuationAnalyser[Count]):
    name = "counting"
    settings_class = Count

    def select(self, items, settings, seed):
        return select_traces(items, settings.traces, seed, needs_answer=False)

    def analyse_points(self, points, context, job):
        return measured(n_points=len(points.step))


def test_a_new_intervention_needs_only_its_classes_and_a_line_in_the_registry(
    tiny_settings, monkeypatch, tmp_path
):
    monkeypatch.setattr(registry, "ANALYSERS", [*registry.ANALYSERS, Counting()])
    fresh = cs.analyse(rows(), **tiny_settings | METHOD, intervention=Count(traces=2))
    fresh.save(tmp_path / "run", figures=False)
    run = cs.load_run(tmp_path / "run")
    assert run.metrics["n_points"] == 2 * 6 and run.name.endswith(" · count 2")
    assert {"kind": "count", "traces": 2}.items() <= run.settings["intervention"].items()
