"""What each kind of run prints: how long it is, and what it leads with."""

import re
from dataclasses import replace

import numpy as np
import pytest

import cotstates as cs
from cotstates.analyses import registry
from cotstates.analyses.audit import Audit
from cotstates.analyses.base import Analyser
from cotstates.analyses.chain.findings import chain_findings
from cotstates.report.brief import WIDTH, brief_of
from cotstates.result.findings import Finding, raised_by
from cotstates.result.method import Method
from cotstates.result.provenance import cautions
from cotstates.result.rank import Rank
from cotstates.support.notes import Note
from tests.analyses.audit_runs import filled, mistaken
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.analyses.trend.test_runs import training
from tests.report.analyses import made_up, with_settings, with_table

JARGON = r"\brho\b|silhouette|[Ss]imulated|[a-z]+_[a-z]+|Holm|\b[Ss]tates? \d"


def printed(run):
    lines = [line.plain for line in brief_of(run).lines()]
    assert len(lines) <= 25 and max(map(len, lines)) <= WIDTH
    return " ".join(" ".join(lines).split())


def with_findings(monkeypatch, own_rank, *findings):
    class Extra(Analyser):
        name, rank = "extra", own_rank

        def findings(self, run):
            return findings

    monkeypatch.setattr(registry, "ANALYSERS", [*registry.ANALYSERS, Extra()])


def test_rho_comes_before_any_comparison_of_groups(monkeypatch):
    run = made_up()
    with_findings(monkeypatch, Rank.COMPARISON, Finding("They differ."))
    assert "rho = " in brief_of(run).answers[0]


def test_the_papers_run_leads_with_rho_beside_its_control():
    run = made_up()
    first = brief_of(run).answers[0]
    assert f"rho = {run.metrics['spearman_rho']:.2f}" in first
    assert f"token counts alone get {run.metrics['control_spearman_rho']:.2f}" in first
    assert "80 traces (53 right, 24 wrong, 3 cut off)" in printed(run)
    assert f"How far to trust it: {run.verdict}" in printed(run)
    (moves,) = (each for each in registry.summarise(run) if each.startswith("Right and wrong"))
    assert "traces move between states differently at equal length" in moves
    assert moves.endswith(f"(p = {run.metrics['control_correct_p']:.3g}).")
    assert "read by reader, which is not known to be their" in printed(
        with_settings(run, stand_in=True)
    )
    assert "cannot be made: it needs 3 states" in brief_of(made_up(k=2)).answers[0]


@pytest.mark.parametrize(("control", "is_dismissed"), [(1.0, True), (0.9, True), (0.8, False)])
def test_rho_is_dismissed_only_if_the_control_matches_it(control, is_dismissed):
    metrics = {**made_up().metrics, "spearman_rho": 0.9, "control_spearman_rho": control}
    first = brief_of(replace(made_up(), metrics=metrics)).answers[0]
    assert ("no sign of reasoning" in first) == is_dismissed


@pytest.mark.parametrize(
    ("k", "p", "opening"),
    [
        (5, 0.0167, "The states pass Yu et al.'s test, but a count of tokens does as well"),
        (5, 0.0833, "The states do not pass"),
        (4, 0.0833, "These 4 states are too few to pass"),
    ],
)
def test_the_conclusion_on_rho_comes_before_its_numbers(k, p, opening):
    metrics = {**made_up().metrics, "spearman_rho": 0.9, "control_spearman_rho": 1, "spearman_p": p}
    states = made_up().states.reindex(range(k)).assign(ranked=True)
    (found,) = chain_findings(replace(with_table(made_up(), states=states), metrics=metrics))
    assert found.sentence().startswith(opening) and found.sections[0].id == "chain"


def test_roles_with_groups_lead_with_the_difference_in_plain_words():
    run = mistaken()
    shares = run.tables["profile"].query("outcome == '' and group != ''")
    first = brief_of(run).answers[0]
    role = re.match(r"Steps marked `(\w+)` take a \w+ share of the tokens in group `a`", first)[1]
    own = shares[shares["state"] == run.states["name"].tolist().index(role)]["token_share"]
    said = re.search(r"than in `b`: ([\d.]+)% against ([\d.]+)% \(gap ([\d.]+) points", first)
    a, b, gap = map(float, said.groups())
    assert [a, b] == pytest.approx(100 * own.to_numpy(), abs=0.5)
    assert abs(a - b) == pytest.approx(gap, abs=0.11)
    assert run.summary[0] == first and not re.search(JARGON, printed(run))
    assert str(run).startswith("made up\n") and "cotstates audit" in printed(run)


def test_checkpoints_lead_with_the_trend_and_show_its_curves():
    brief = brief_of(training())
    assert re.search(r"marked `\w+` (rises|falls) at checkpoint 200: from", brief.answers[0])
    assert list(brief.table.heads[1:]) == ["50", "100", "200", "1000"]
    assert not re.search(JARGON, printed(training()))


def test_an_audit_prints_what_it_corrected_and_credits_nobody_unasked():
    run = mistaken()
    audited, audit = run.audit(filled(run.audit_sheet(200))), registry.ANALYSERS
    (lead,) = (each for each in audit if isinstance(each, Audit))
    text = " ".join(" ".join(line.plain for line in brief_of(audited, lead).lines()).split())
    assert "For your paper: Roles were assigned automatically" in text
    assert "person" not in text and "Tokens, as marked Corrected" in text
    assert brief_of(audited, lead).answers[0].startswith("Corrected by the audit")


def test_many_groups_that_are_bare_numbers_fit_and_are_called_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(["7", *(f"model-{letter * 30}" for letter in "abcdefg")], 8)
    lengths = np.where(groups == "7", 12, 4) + rng.integers(0, 2, 64)
    states = rng.integers(0, 3, lengths.sum())
    labels = np.array(["plan", "compute", "verify"])[states].tolist()
    corpus = corpus_of(lengths, group=groups.tolist(), question=np.arange(64) % 8, labels=labels)
    run = analysed(corpus, blobs(rng, states), cs.Labels())
    text = printed(with_settings(run, clustering={"kind": "labels"}))
    assert "- The 8 groups differ in length" in text and "than the rest: group 7 (" in text


def test_a_rank_decides_what_leads_and_what_is_left_to_the_report(monkeypatch):
    run = training()
    results = [Finding("Result {n} " + "of the experiment " * 4, n=n) for n in range(30)]
    with_findings(monkeypatch, Rank.EXPERIMENT, Finding("Aside.", rank=Rank.DETAIL), *results)
    brief, text = brief_of(run), printed(run)
    assert [answer.split()[1] for answer in brief.answers] == list("0123456789")[
        : len(brief.answers)
    ]
    assert len(brief.answers) > 3 and "Aside" not in text
    n_told = len(brief.answers) + len(brief.limits) - 1
    assert n_told + brief.left_out["more finding"] == len(registry.summarise(run))


def test_warnings_take_turns_by_source_and_notes_are_only_counted():
    loading = raised_by("loading", [Note("Fine."), *(f"File {n} is odd." for n in range(40))])
    run = replace(made_up(), warnings=[*loading, *raised_by("writing", ["All were cut off."])])
    brief = brief_of(run)
    assert list(brief.warnings[:2]) == ["File 0 is odd.", "All were cut off."]
    assert "Fine." not in printed(run)
    assert brief.rest().endswith(f"{41 - len(brief.warnings)} more warnings, 1 note")


def test_a_warning_calls_a_state_by_its_present_name_also_once_stored(tmp_path):
    rng = np.random.default_rng(0)
    corpus = corpus_of([40, *[4] * 11], response=["text"] * 12)
    states = np.where(corpus.position < 3, corpus.position % 2, 0)
    states[15:40] = 2
    run = analysed(corpus, blobs(rng, states), cs.KMeans(k_clu=3))
    (owned,) = (each for each in run.warnings if "wholly from the trace t0" in each)
    assert owned.startswith("State 2 comes") and "Try again" not in owned
    run.save(tmp_path, figures=False)
    named = cs.load_run(tmp_path).with_names({0: "a", 1: "b", 2: "{loop}"})
    assert not re.search(r"[Ss]tates? \d", " ".join([*named.warnings, named.verdict]))
    assert "Warning: {loop} comes almost wholly" in printed(named)
    assert any("out of" in each for each in named.warnings) and "out of" not in printed(named)
    assert named.with_names({0: "", 1: "", 2: ""}).warnings == run.warnings


def test_the_opening_says_who_wrote_and_what_read_and_names_the_groups():
    run = with_settings(mistaken(), model={"name": "lab/Big"}, embedding={"kind": "words"})
    said = brief_of(run).size
    assert "by an unnamed writer, in 2 groups, `a` and `b`." in said
    assert "by their words; Big only counted the tokens. Ranges are 95% intervals." in said
    own = brief_of(replace(run, traces=[replace(t, model="lab/Big") for t in run.traces])).size
    assert " by Big, in 2 groups" in own and "only counted" not in own
    assert "4 groups taken as checkpoints 50 to 1000" in brief_of(training()).size


def test_intervals_are_explained_only_where_there_are_some(monkeypatch):
    run = made_up()
    monkeypatch.setattr(registry, "ANALYSERS", [])
    with_findings(monkeypatch, Rank.EXPERIMENT, Finding("It is 5 (the median)."))
    assert "intervals" not in brief_of(run).size


def test_an_experiments_own_limits_lead_and_warnings_on_comparisons_wait_for_those(monkeypatch):
    run = replace(made_up(), warnings=raised_by("contrasts", ["The groups' steps differ."]))
    monkeypatch.setattr(registry, "ANALYSERS", [])
    found = [Finding("It works."), Finding("This rests on 3 traces.", rank=Rank.LIMIT)]
    with_findings(monkeypatch, Rank.EXPERIMENT, *found)
    brief = brief_of(run)
    assert brief.limits == ["This rests on 3 traces.", run.verdict]
    assert not brief.warnings and brief.rest() == "1 more warning"
    with_findings(monkeypatch, Rank.COMPARISON, Finding("They differ."))
    assert brief_of(run).warnings == ["The groups' steps differ."]


def test_users_text_is_neither_markup_nor_an_escape_code():
    assert "\x1b" not in printed(made_up(hostile=True))


@pytest.mark.parametrize(("limit", "advice"), [(100, "Raise generation"), (4000, "will not help")])
def test_a_higher_token_limit_is_advised_only_if_the_limit_was_reached(limit, advice):
    corpus = corpus_of([4] * 6, n_tokens=np.full(24, 25), truncated=[True] * 6)
    parts = {"segmentation": cs.Segmentation(), "embedding": cs.TokenCount()}
    parts |= {"clustering": cs.KMeans(), "simulation": cs.Simulation()}
    method = Method(model=cs.Model(), seed=0, **parts)
    assert advice in cautions(corpus, corpus.traces, method, limit)[-1]
