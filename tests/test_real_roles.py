"""The built-in roles with the shipped weights. The tests of the reader download SmolLM2-135M."""

import numpy as np
import pandas as pd
import pytest

import cotstates as cs
from cotstates.states.base import FittedStates
from cotstates.states.shipped import weights_file
from cotstates.states.taxonomy import load_definition
from cotstates.traces.loading.trace_format import load_traces
from tests.manual import ROOT

EXAMPLES = load_traces(ROOT / "examples/traces.jsonl")[::10]
ACTS = {
    "The problem says that a crate holds 36 pears and asks for the pears in 7 crates.": "restate",
    "I will start by finding the total for all the crates.": "plan",
    "36 * 7 = 252.": "compute",
    "Hmm, let me think.": "reflect",
    "Maybe there is another way to read the question?": "explore",
    "Let me double-check that by dividing again.": "verify",
    "The final answer is 252.": "conclude",
}
PEARS = cs.Trace(question="A crate holds 36 pears. How many are in 7?", response=" ".join(ACTS))
ABROAD = [
    "Primero calculo cuántas peras hay en total. Cada caja tiene 36 peras. Por lo tanto son 252.",
    "Zuerst berechne ich die Zahl der Birnen. Jede Kiste enthält 36 Stück. Also sind es 252.",
    "首先计算梨的总数。每箱有36个梨。所以一共有252个。",
    "Сначала найдём общее число груш. В каждом ящике 36 груш. Значит, всего их 252.",
]
BOTH = pytest.mark.parametrize(
    "experiment", ["quick", pytest.param("explain", marks=pytest.mark.slow)]
)


@pytest.fixture
def roles(tiny_settings):
    def run(traces, experiment="quick", **more):
        return cs.analyse(traces, experiment=experiment, **tiny_settings | more)

    return run


@pytest.mark.parametrize(("name", "least"), [("reader", 0.78), ("words", 0.68)])
def test_the_shipped_weights_are_of_todays_roles_and_carry_their_record(name, least):
    fitted = FittedStates.restore(dict(np.load(weights_file(name))))
    described = dict(zip(fitted.cluster_names(), fitted.descriptions(), strict=True))
    assert described == load_definition("reasoning").roles, "outdated: run `make labellers`"
    assert fitted.scores()["example_accuracy"] > least
    assert (fitted.share_error(np.zeros(len(described))) > 0).all()


@BOTH
def test_plain_acts_get_their_roles_alone_and_among_other_traces(
    roles, experiment, passes, tmp_path
):
    alone = roles([PEARS], experiment)
    assert alone.steps["state_name"].tolist() == list(ACTS.values())
    assert "real steps from writers or subjects that it never saw" in alone.verdict

    among = roles([PEARS, *EXAMPLES], experiment, cache_dir=tmp_path)
    assert among.steps["state"][: len(ACTS)].equals(alone.steps["state"])
    np.testing.assert_allclose(
        among.steps["confidence"][: len(ACTS)], alone.steps["confidence"], atol=1e-3
    )
    assert not any("unlike" in warning or "stand-in" in warning for warning in among.warnings)
    assert passes["read"] == 0  # `model` only counts the tokens


@BOTH
def test_a_stored_run_labels_its_own_traces_alike(roles, experiment, tiny_settings, tmp_path):
    run = roles([PEARS], experiment)
    run.save(tmp_path, figures=False)
    again = cs.load_run(tmp_path).label([PEARS], cache_dir=tiny_settings["cache_dir"])
    assert again["state"].equals(run.steps["state"])


def test_plain_arithmetic_neither_explores_nor_backtracks(roles):
    def sums(a, b, c):
        lines = f"{a} + {b} = {a + b}\n{a + b} * {c} = {(a + b) * c}\n"
        last = f"{(a + b) * c} - {a} = {(a + b) * c - a}\nThe answer is {(a + b) * c - a}."
        return {"question": f"What is ({a} + {b}) * {c} - {a}?", "response": lines + last}

    run = roles([sums(*row) for row in np.random.default_rng(0).integers(2, 99, (15, 3))])
    assert run.metrics["step_share/explore"] + run.metrics["step_share/backtrack"] < 0.02
    assert run.metrics["step_share/compute"] > 0.6
    # Every question has nearly the same share, so the width is the labeller's error.
    compute = run.tables["profile"].query("state == 4").iloc[0]
    assert compute["basis"] == "usual_error"
    assert compute["token_share_high"] - compute["token_share_low"] > 0.1


def test_other_languages_and_whole_paragraphs_are_warned_of(roles):
    run = roles([{"question": "36 * 7?", "response": text} for text in ABROAD])
    assert any(warning.startswith("4 of 4 traces are unlike") for warning in run.warnings)
    run = roles([{"question": "36 * 7?", "steps": [PEARS.response * 5, "Done."]}])
    assert any("in steps of over 1,000 characters" in warning for warning in run.warnings)


def test_a_layer_that_moves_no_state_is_warned_of(roles):
    run = roles([PEARS], embedding=cs.Words(layer=1))
    assert any("moves no state" in warning for warning in run.warnings)


def test_a_users_sheet_corrects_the_shipped_roles_and_leaves_the_rest(roles, tmp_path):
    doubts = [f"Maybe there is another way to {verb} it?" for verb in ("see", "put", "do", "try")]
    pd.DataFrame({"step": doubts * 5, "role": "reflect"}).to_csv(tmp_path / "own.csv", index=False)
    run = roles([PEARS], clustering=cs.Taxonomy(examples=str(tmp_path / "own.csv")))
    wanted = ["reflect" if role == "explore" else role for role in ACTS.values()]
    assert run.steps["state_name"].tolist() == wanted
    assert any("were measured without them" in warning for warning in run.warnings)


def test_steps_that_the_weights_learnt_from_do_not_score_them(roles, shared_data):
    learnt = load_traces(shared_data / "traces/thinking_roles.jsonl")[:3]
    assert "role_ami" in roles(learnt).omitted
