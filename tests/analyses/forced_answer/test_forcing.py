"""A forced answer is written until its line or its box closes."""

import re

import pytest

import cotstates as cs
from cotstates.analyses.forced_answer.forcing import AUTO_CUE, OPEN_BOX, answer_line
from cotstates.llm import generate as local
from cotstates.llm.backend import Completion

WHOLE = "First add the boxes.\nThen count each apple.\nThat is all."
LONG = r"\begin{pmatrix} -\frac{1}{3} \\ \frac{2}{3} \\ \frac{5}{3} \end{pmatrix}"
AFTER = "So 5 are left, and 6 more. " * 80


def within(limit, text):
    """A character is a token."""
    return text[:limit], len(text) > limit


@pytest.fixture(params=["server", "local"])
def force(request, scripted, tiny_settings, monkeypatch, tmp_path):
    def run(said, gold, refuse=lambda question, start: False, cue=AUTO_CUE):
        def reply(n):
            body = scripted.requests[n - 1][1]
            question, *given = (turn["content"] for turn in body["messages"])
            if refuse(question, start := "".join(given)):
                return 400, {"content": "refused"}
            if "answer is" not in start:
                return 200, {"content": WHOLE[len(start) :] if WHOLE.startswith(start) else " so"}
            text, is_cut = within(body["max_tokens"], said)
            return 200, {"content": text}, "length" if is_cut else "stop"

        def write(*, requests, settings, **_):
            text, is_cut = within(settings.max_new_tokens, said)
            yield dict.fromkeys(range(len(requests)), Completion(text=text, truncated=is_cut))

        scripted.reply = reply
        monkeypatch.setattr(local, "generate", write)
        on_server = cs.ServerGeneration(base_url=scripted.url, retries=0)
        return cs.analyse(
            [{"question": f"Box {n}?", "answer": gold, "response": WHOLE} for n in range(2)],
            segmentation="lines",
            clustering=cs.KMeans(k_clu=2),
            intervention=cs.Answer(cue=cue),
            generation=cs.LocalGeneration() if request.param == "local" else on_server,
            **tiny_settings | {"cache_dir": tmp_path},
        )

    return run


def test_a_long_answer_is_read_whole(force):
    forced = force(f" $\\boxed{{{LONG}}}$", LONG).tables["forced"]
    assert forced["correct"].tolist() == [True] * len(forced)
    assert not forced["truncated"].any()


@pytest.mark.parametrize(
    ("gold", "said", "box"),
    [
        ("18", "{\\$18}. Here is how:\n\n1. Add 5", OPEN_BOX),
        (LONG, "{" + LONG + "}", OPEN_BOX),
        ("-3", "{-3}.\nSo 5.", OPEN_BOX),
        ("Danwick", " Danwick.\nSo 5.", ""),
        ("B", " (B).", ""),
    ],
)
def test_a_number_or_a_formula_is_asked_for_in_a_box(force, gold, said, box):
    forced = force(said, gold, cue="auto").tables["forced"]
    assert forced["text"].str.startswith(box + said[:5]).all()
    assert forced["correct"].tolist() == [True] * len(forced)


@pytest.mark.parametrize("force", ["server"], indirect=True)
def test_a_short_answer_is_asked_for_once(force, scripted):
    force(f" 4.\n{AFTER}", "4")
    assert max(body["max_tokens"] for _, body in scripted.requests) <= 32


@pytest.mark.parametrize("force", ["server"], indirect=True)
def test_refused_points_are_missing_and_not_wrong(force):
    run = force(" 4.", "4", refuse=lambda question, start: question == "Box 0?")
    assert run.tables["forced"]["correct"].dropna().tolist() == [True] * 4
    assert any(re.search("no response to 4 of 8 forced", text) for text in run.warnings)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" 4.\nSo 5.", " 4."),
        (" $18. Then 5\nSo 6.", " $18. Then 5"),
        (":\n\n\\[\n\\boxed{4}\n\\]\nSo 5.", ":\n\n\\[\n\\boxed{4}\n\\]"),
        (":\n$$\nx = 4\n$$\nSo 5.", ":\n$$\nx = 4\n$$"),
        (" as follows:\n4\nSo 5.", " as follows:\n4"),
        (" \\boxed{1.5} or \\boxed{2}. So 5.", " \\boxed{1.5} or \\boxed{2}."),
        (" \\boxed{\\text{Mr. Li}}. So 5.", " \\boxed{\\text{Mr. Li}}."),
        (" \\begin{matrix} 1 \\\\\n2 \\end{matrix}\n5", " \\begin{matrix} 1 \\\\\n2 \\end{matrix}"),
        (" \\{4\nSo 5.", " \\{4"),
        (" {4\n\nSo 5.", " {4"),
        (" \u221e\nSo 5.", " \u221e"),
        (" \\boxed{\\frac{1}{\n2", None),
        (" 3.", None),
        (":\n\n", None),
    ],
)
def test_where_an_answer_ends(written, expected):
    line = answer_line("\n\nThe final answer is", written)
    assert (line.text, line.is_closed) == (expected or written, bool(expected))
