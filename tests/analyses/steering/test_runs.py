"""Steering from end to end."""

import re
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

import cotstates as cs
from cotstates.analyses.steering import Steering, conditions
from cotstates.analyses.steering.effects import steering_effects
from cotstates.analyses.steering.generation import beside_twins
from cotstates.analyses.steering.sweep import Arm, arm_findings
from cotstates.llm.loading import load_config
from cotstates.store.migrations import migrate
from tests import tiny
from tests.analyses.interventions.known import bounded, side
from tests.report.page.conftest import visit  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

QUESTIONS = [" ".join(tiny.WORDS[i : i + 4]) for i in range(8)]
SHORT = cs.LocalGeneration(max_new_tokens=30)


@pytest.fixture(scope="module")
def earlier(tiny_settings):
    split = cs.Segmentation(rule="pattern", pattern="[a-m]{2}")
    method = {"embedding": cs.Pooled(layer=1), "clustering": cs.KMeans(k_clu=3)}
    run = cs.analyse(tiny.text_traces(), segmentation=split, **tiny_settings | method)
    return run.with_names({1: "middle"})


@pytest.fixture
def steer(earlier, tiny_settings):
    options = {"generation": SHORT, "cache_dir": tiny_settings["cache_dir"], "tsne": False}
    options |= {"state": "middle", "strength": 1}
    return lambda questions=QUESTIONS, **more: earlier.steer(questions, **options | more)


def test_strength_0_gives_the_unsteered_tokens(steer, tiny_settings, tmp_path):
    plain = cs.generate(
        QUESTIONS, model=tiny_settings["model"], generation=SHORT, cache_dir=tmp_path
    )
    tokens = [trace.token_ids for trace in plain]
    assert [trace.token_ids for trace in steer(strength=0).traces] == tokens
    assert [trace.token_ids for trace in steer(strength=5).traces] != tokens
    assert steer(strength=0).metrics["steered_share_change"] == 0


def test_a_steered_run_makes_its_own_random_control(steer, passes):
    run = steer(strength=4, seed=3)
    written, alone = passes["written"], steer(strength=4, direction="random", seed=3)
    assert passes["written"] == written and "steering_control" not in alone.tables
    assert run.tables["steering_control"].equals(alone.tables["steered"].query("steered"))
    lead = run.metrics["steered_logprob"] - alone.metrics["steered_logprob"]
    assert lead and run.metrics["steered_logprob_over_random"] == pytest.approx(lead)
    table = cs.compare(run).tables["steering"].query("measure == 'logprob'")
    assert table["direction"].tolist() == ["state", "random 3"]
    assert table["value"].iloc[1] == pytest.approx(alone.metrics["steered_logprob"])
    assert table["change_over_random"].iloc[0] == pytest.approx(lead)


@pytest.mark.parametrize(
    ("rises", "verdict"),
    [
        (
            [0.3, 0.0, 0.0],
            "gives more of it: .* 6.%, against 3.% unsteered and 3.% under a random direction",
        ),
        ([-0.2, 0.0, 0.0], "gives less of it, the opposite of what was meant: .* goes beyond"),
        ([0.3, 0.0, 0.3], "is unproven: .* not shown to go beyond what the random direction"),
        ([0.3, 0.0], "is unproven: .* no random direction was run beside it"),
        ([0.0, 0.0, -0.2], "is unproven: .* may be chance"),
    ],
)
def test_the_claim_is_about_the_lead_over_the_random_direction(earlier, rises, verdict):
    usual = np.linspace(0.25, 0.45, 30)
    own, plain, *control = (side(np.random.default_rng(0), usual, each) for each in rises)
    settings = {"strength": 1.0, "direction": "state", "state": "middle"}
    tables = earlier.tables | steering_effects(own, plain, 0, *control).tables
    run = replace(earlier, tables=tables, settings={"intervention": settings})
    share, others, _ = (f.sentence(["", "middle"]) for f in Steering().findings(run))
    assert re.match(f"Steering toward middle at strength 1 {verdict}", share)
    assert others.startswith("An effect on the length of the traces is unproven")
    assert ". Accuracy is not shown to change: it is 100%, against 100%" in others


def test_an_effect_on_the_length_alone_is_told_first(earlier):
    rng, usual = np.random.default_rng(0), np.full(60, 1000)
    sides = [bounded(rng, usual, stretch) for stretch in (0.4, 1, 1)]
    settings = {"intervention": {"strength": -1.0, "direction": "state", "state": "middle"}}
    tables = earlier.tables | steering_effects(*sides[:2], 0, sides[2]).tables
    run = replace(earlier, tables=tables, settings=settings)
    said, _ = (f.sentence(["", "middle"]) for f in Steering().findings(run))
    assert said.startswith("Steering away from middle at strength -1 shortens the thinking: ")
    assert ". An effect on the share of the tokens in middle is unproven: it is " in said


def test_a_trace_that_ends_in_its_thinking_is_broken(steer, monkeypatch):
    generate = conditions.generate_steered

    def half_unclosed(*arguments):
        ends = ["", "</think> So 7."] * 4
        return [
            [
                replace(t, response=f"<think>{t.response}{end}", token_ids=None, truncated=False)
                for t, end in zip(traces, ends, strict=True)
            ]
            for traces in generate(*arguments)
        ]

    monkeypatch.setattr(conditions, "generate_steered", half_unclosed)
    run = steer()
    table = run.tables["steered"].query("steered")
    assert table["unclosed"].tolist() == [True, False] * 4
    assert table.query("unclosed")["broken"].all()
    assert "never close their thinking" in " ".join(run.summary)


def test_a_stored_run_is_not_said_to_leave_out_what_it_did_not_look_for(steer):
    run = steer()
    old = {
        name: run.tables[name].drop(columns="unclosed") for name in ("steered", "steering_control")
    }
    opened = migrate(replace(run, tables=run.tables | old))
    assert opened.tables["steered"]["unclosed"].isna().all()
    assert "are left out" in " ".join(opened.summary)
    assert "never close" not in " ".join(opened.summary)


def test_the_earlier_runs_simulation_is_kept(earlier, tiny_settings):
    matched = earlier.settings | {"simulation": asdict(cs.Simulation(matched=True))}
    options = {"generation": SHORT, "cache_dir": tiny_settings["cache_dir"], "tsne": False}
    run = replace(earlier, settings=matched).steer(QUESTIONS, state=1, strength=1, **options)
    assert run.settings["simulation"]["matched"]


def test_a_pilot_finds_the_strength_and_the_run_states_it(steer, passes, visit):  # noqa: F811
    run = steer(state=[2, "middle"], strength="away")
    strength, pilot = run.metrics["steering_strength"], run.tables["steering_pilot"]
    assert strength == run.settings["intervention"]["strength"] < 0
    assert pilot.query("strength >= @strength * 4 / 3")["fluent"].all()
    assert run.name.endswith(" · steer middle+2 away")
    assert run.with_names({2: "end"}).name.endswith(" · steer middle+end away")
    assert run.summary[0].startswith(
        f"Steering away from middle and state 2 at strength {strength:g} "
    )
    own = run.steps.query("state > 0")["n_tokens"].sum() / run.steps["n_tokens"].sum()
    assert run.metrics["steered_share"] == pytest.approx(own)

    before = dict(passes)
    assert steer(state=[1, 2], strength=strength).traces == run.traces
    control = steer(state=[1, 2], strength="away", direction="random")
    assert control.metrics["steering_strength"] == strength
    assert passes["written"] == before["written"]
    page = visit(run)
    expect(page.locator("#finding")).to_contain_text("A pilot chose the strength")
    expect(page.locator("#intervention")).to_contain_text("How the strength was found")


def test_the_model_does_no_work_that_the_first_run_did(tiny_settings, tmp_path, passes):
    """Its traces are the twins, and its captured activations give the vector."""
    options = {"generation": SHORT, "cache_dir": tmp_path, "tsne": False}
    method = {"segmentation": "acts", "embedding": "words", "clustering": cs.KMeans(k_clu=2)}
    traces = cs.generate(
        QUESTIONS, model=tiny_settings["model"], generation=SHORT, cache_dir=tmp_path
    )
    first = cs.analyse(traces, **tiny_settings | method | {"cache_dir": tmp_path})
    assert passes == {"written": 8, "read": 0}
    run = first.steer(QUESTIONS, 0, strength=0.5, **options)
    # Each trace is read for its opening's log-probability, and for nothing else.
    assert passes["written"] == 8 + 2 * 8 and passes["read"] <= 3 * 8
    depth = load_config(tiny_settings["model"]).num_hidden_layers
    assert run.fitted["direction.layer"] == round(0.55 * depth)


def test_a_steered_trace_is_bounded_by_its_twin_and_has_its_random_stream(steer, monkeypatch):
    sampled = replace(SHORT, temperature=1.0)
    twins = steer(strength=0, generation=sampled).traces
    assert steer(strength=1e-6, generation=sampled).traces == twins
    monkeypatch.setattr("cotstates.analyses.steering.generation.LEAST_LIMIT", 1)
    job = SimpleNamespace(generation=SHORT, dataset=SimpleNamespace(questions="ab"))
    twins = [replace(twins[0], token_ids=(0,) * n) for n in (100, 20_000)]
    assert [one.limit for one in beside_twins(job, twins, 32_768)] == [300, 32_768]


def test_the_name_and_the_findings_follow_the_states_new_name(steer):
    run = steer(strength=4).with_names({1: "centre"})
    assert run.name.endswith(" · steer centre strength=4")
    assert run.summary[0].startswith("Steering toward centre ")
    assert Steering().findings(run)[0].states == [1]
    assert steer(strength=4, direction="random").name.endswith(" · steer middle strength=4 random")


def test_four_questions_give_no_number(steer):
    run = steer(QUESTIONS[:4])
    assert not [name for name in run.metrics if "steered_" in name]
    assert run.summary[0].endswith("is not measured: it needs at least 5 questions, not 4.")
    assert "at least 5" in run.draw("steering").texts[-1].get_text()
    assert any("too few questions" in text for text in cs.compare(run).findings)


def test_the_earlier_runs_states_label_the_result(earlier, steer, tiny_settings):
    run = steer(strength=5)
    labelled = earlier.label(run.traces, cache_dir=tiny_settings["cache_dir"])
    assert run.steps["state"].tolist() == labelled["state"].tolist()
    assert run.states["name"].tolist() == ["", "middle", ""]
    share = labelled.query("state == 1")["n_tokens"].sum() / labelled["n_tokens"].sum()
    assert run.metrics["steered_share"] == pytest.approx(share)
    assert any("under steering" in text for text in run.refit(cs.KMeans(k_clu=2)).warnings)


def test_the_direction_is_saved_with_its_layer(earlier, steer, tmp_path):
    steer().save(tmp_path / "state")
    steer(direction="random").save(tmp_path / "random", figures=False)
    own, random = (np.load(tmp_path / name / "direction.npz") for name in ("state", "random"))
    means = earlier.embeddings
    wanted = means[earlier.steps["state"] == 1].mean(0) - means.mean(0)
    np.testing.assert_allclose(own["vector"], wanted, atol=1e-4)
    assert np.linalg.norm(random["vector"]) == pytest.approx(np.linalg.norm(wanted), rel=1e-4)
    assert abs(np.corrcoef(random["vector"], wanted)[0, 1]) < 0.6 and own["layer"] == 1
    assert (tmp_path / "state/figures/steering.png").exists()


def test_questions_that_the_earlier_run_saw_are_marked(earlier, steer, visit):  # noqa: F811
    run = steer([earlier.traces[0].question, *QUESTIONS])
    assert run.tables["steered"].query("steered")["seen"].tolist() == [True] + [False] * 8
    assert any("saw 1 of these 9 questions" in text for text in run.warnings)
    expect(visit(run).locator(".trace", has_text="question seen before")).to_have_count(1)


@pytest.mark.parametrize(
    ("rises", "verdict"),
    [
        ([0.3, 0.0], "; against a random direction it is +"),
        ([0.3, 0.0, 0.3], "not shown to be more than a random"),
        ([0.3], "no random direction of that strength was run"),
        ([0.0, -0.2], "shows no effect"),
    ],
)
def test_an_effect_must_beat_every_random_direction(earlier, rises, verdict):
    usual, runs = np.linspace(0.25, 0.45, 30), []
    for seed, rise in enumerate(rises):
        sides = (side(np.random.default_rng(0), usual, each) for each in (rise, 0.0))
        settings = {"strength": 1.0, "direction": "random" if seed else "state", "seed": seed}
        changes = {
            "tables": steering_effects(*sides, 0).tables,
            "settings": {"intervention": settings},
        }
        runs.append(Arm(cs.Analysis(**vars(earlier) | changes)))
    (finding,) = arm_findings("middle", runs)
    assert verdict in finding.sentence()


def test_a_sweep_is_sharded_logged_and_compared(project, earlier, capsys):
    earlier.save(project.folder / "earlier", figures=False)
    command = [f"cache_dir={project.cache}", "dataset.limit=6", "generation.max_new_tokens=30"]
    command += ["intervention=steer", "intervention.run=earlier", "intervention.state=1"]
    command += ["figures=false", "intervention.strength=5"]
    for index in (0, 1):
        project.call(*command, "shard.count=2", f"shard.index={index}")
    project.call(*command, "cache_only=true")
    assert "Cost: 3 traces to write" in "".join(capsys.readouterr())
    logged = project.logged()[0].data.params
    assert (logged["embedding.layer"], logged["intervention.state"]) == ("1", "middle")
    assert logged["model.name"] == earlier.settings["model"]["name"]

    project.call(
        "-m", *command[:-1], "intervention.strength=-5,5", "intervention.direction=state,random"
    )
    found = cs.compare(project.folder / "multirun")
    table = found.tables["steering"].query("measure == 'length'")
    assert table["direction"].tolist() == ["state", "random 0"] * 2
    assert table["change_over_random"].notna().tolist() == [True, False] * 2
    found.save(project.folder / "compared")
    assert (project.folder / "compared/figures/steering.png").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("intervention.state=verify", "not one of that run's states: 0 to 2, or middle"),
        ("clustering.k_clu=7", "Leave out clustering"),
        ("model=smollm2_135m", "Leave out model.name"),
        ("intervention.run=nowhere", "is not a finished run"),
        ("hydra.run.dir=earlier", "would replace intervention.run"),
    ],
)
def test_mistakes_are_named(project, earlier, change, message, capsys):
    earlier.save(project.folder / "earlier", figures=False)
    with pytest.raises(SystemExit):
        project.call(
            "intervention=steer", "intervention.run=earlier", "intervention.state=1", change
        )
    assert message in "".join(capsys.readouterr())
    assert cs.load_run(project.folder / "earlier").steps.equals(earlier.steps)
