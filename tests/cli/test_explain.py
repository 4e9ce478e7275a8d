"""Named states from end to end, with a small taxonomy that a tiny model can learn."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

import cotstates as cs

WORDS = {"sum": "add total half", "unused": "999 777 888", "look": "check again find"}


def sentence(rng, role):
    return " ".join(rng.choice(WORDS[role].split(), 6)).capitalize() + "."


def traces(writer, chance_to_look, n=20):
    rng = np.random.default_rng(len(writer))
    roles = np.where(rng.random((n, 8)) < chance_to_look, "look", "sum").tolist()
    return [
        {
            "question": f"Question {i}?",
            "steps": [sentence(rng, role) for role in path],
            "step_labels": path,
            "weight": [float(role == "look") for role in path],
            "model": writer,
        }
        for i, path in enumerate(roles)
    ]


TRACES = traces("careful", 0.7) + traces("rash", 0.2)


@pytest.fixture(scope="module")
def taxonomy(tmp_path_factory):
    rng, file = np.random.default_rng(0), tmp_path_factory.mktemp("taxonomy") / "own.yaml"
    roles = {
        role: {"description": f"To {role}.", "examples": [sentence(rng, role) for _ in range(30)]}
        for role in WORDS
    }
    file.write_text(yaml.safe_dump({"roles": roles}, sort_keys=False))
    return file


@pytest.fixture(scope="module")
def explain(tiny_settings, taxonomy):
    options = {"clustering": cs.Taxonomy(taxonomy=taxonomy), "embedding": cs.Pooled(layer=0)}
    return lambda rows, **more: cs.analyse(
        rows, experiment="explain", **tiny_settings | options | more
    )


@pytest.fixture(scope="module")
def run(explain):
    return explain(TRACES)


def test_roles_keep_their_numbers_even_when_empty(run):
    assert run.states["name"].tolist() == list(WORDS)
    assert run.states["description"][2] == "To look."
    assert run.steps["state_name"].equals(run.steps["label"])
    assert (run.states["n_steps"][1], run.metrics["token_share/unused"]) == (0, 0)
    assert run.metrics["step_share/look"] == (run.steps["label"] == "look").mean()
    assert not any("state 1" in warning for warning in run.warnings)


def test_a_role_owes_nothing_to_other_traces_their_labels_or_the_seed(run, explain, tmp_path):
    mislabelled = TRACES[0] | {"step_labels": ["unused"] * 8}
    uniform = cs.Simulation(start="uniform")
    alone = explain([mislabelled], seed=5, cache_dir=tmp_path, simulation=uniform)
    assert alone.steps["state"].tolist() == run.steps["state"][:8].tolist()
    np.testing.assert_allclose(alone.steps["confidence"], run.steps["confidence"][:8], atol=1e-4)
    assert any("too few questions" in sentence for sentence in alone.summary)


def test_writers_become_groups_and_the_summary_says_how_they_differ(run):
    gap = run.tables["profile_contrasts"].query("unit == 'steps' and state == 2").iloc[0]
    assert (gap["a"], gap["b"], gap["paired_questions"]) == ("careful", "rash", 20)
    assert gap["low"] < 0.5 < gap["high"]
    assert any(
        "marked `look` take a larger share" in s and "in group `careful`" in s for s in run.summary
    )
    assert run.tables["step_fields"]["mean"].tolist()[::2] == [0, 1]


def test_the_summary_claims_no_difference_between_like_groups(explain):
    summary = explain(traces("one", 0.5) + traces("other", 0.5)).summary
    assert any(
        "no role's share of tokens is shown to differ between the groups" in s for s in summary
    )
    assert not any("sequence" in sentence or "average place" in sentence for sentence in summary)


def test_a_trace_that_is_stuck_is_named(explain):
    stuck = {"id": "stuck", "question": "?", "steps": ["Add half total add half total."] * 30}
    assert "stuck spends 97% of its tokens" in " ".join(explain([*TRACES[:6], stuck]).summary)


@pytest.mark.slow
def test_other_states_are_described_by_their_roles(tiny_settings, taxonomy):
    rows = [
        {"question": t["question"], "response": " ".join(t["steps"][:2]) + "\n\n" + t["steps"][2]}
        for t in TRACES
    ]
    own = cs.Taxonomy(taxonomy=taxonomy)
    acts = cs.analyse(rows, experiment="explain", clustering=own, **tiny_settings)
    paper = cs.analyse(rows, describe_by=taxonomy, clustering=cs.KMeans(k_clu=2), **tiny_settings)
    assert len(paper.steps) < len(acts.steps)
    mix = paper.tables["role_mix"]["token_share"].to_numpy().reshape(2, 3)
    np.testing.assert_allclose(paper.states["token_share"] @ mix, acts.states["token_share"])
    assert paper.states["description"].str.endswith(", by tokens.").all()


@pytest.mark.slow
def test_explain_review_label_name_and_compare(project, taxonomy, passes, capsys):
    for name, rows in {"careful": TRACES[:20], "rash": TRACES[20:], "both": TRACES}.items():
        (project.folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    common = [*project.base, "+experiment=explain", f"clustering.taxonomy={taxonomy}"]
    common += ["dataset=traces", "embedding=roles", "embedding.layer=0", "figures=false"]
    project.call("-m", *common, "dataset.path=careful.jsonl,rash.jsonl")
    assert passes["read"] == 40 + 15  # the examples are read once
    assert project.logged()[0].data.metrics["token_share/look"] > 0.5

    project.call("compare", "-o", "compared", "--metric", "token_share/look")
    profile = pd.read_csv(project.folder / "compared/profile.csv").set_index(["run", "role"])
    assert profile["token_share"]["careful", "look"] > 0.5 > profile["token_share"]["rash", "look"]
    assert (project.folder / "compared/figures/profile.png").is_file()

    first = project.run_folders()[0]
    (project.folder / "names.yaml").write_text("2: Checking\n")
    project.call("name", first, "names.yaml")
    assert set(cs.load_run(first).steps["state_name"]) == {"sum", "Checking"}
    assert "What the traces do" in (first / "report.html").read_text()
    assert {"profile", "places", "timeline"} <= {f.stem for f in first.glob("figures/*")}

    project.call("label", first, "both.jsonl", "-o", "labelled", "--cache-dir", project.cache)
    labelled = pd.read_parquet(project.folder / "labelled/steps.parquet")
    assert set(labelled["group"]) == {"careful", "rash"}
    assert labelled["state_name"].equals(labelled["label"].replace("look", "Checking"))

    project.call("review", first, "-n", "12")
    sheet = pd.read_csv(file := project.folder / "review.csv")
    assert len(sheet) == 12
    assert set(sheet["role"]) <= set(WORDS)
    sheet.assign(role="unused").to_csv(file, index=False)
    with pytest.raises(SystemExit, match="changed since it was written"):
        project.call("review", first)
    project.call(*common, "dataset.path=careful.jsonl", "clustering.examples=review.csv")
    assert cs.load_run(project.run_folders()[-1]).metrics["step_share/unused"] > 0
    assert "are among the taxonomy's examples" in " ".join(
        cs.load_run(project.run_folders()[-1]).warnings
    )
    assert "its share may be out by several times" in " ".join(capsys.readouterr().out.split())
