"""A model that thinks gets its makers' sampling and room to finish; any other, the paper's."""

import json
import shutil
from dataclasses import replace

import pytest

import cotstates as cs
from cotstates.cache.disk import Cache
from cotstates.cache.resolve import pin
from cotstates.cache.responses import generate_traces
from cotstates.cache.workspace import Workspace
from cotstates.llm import generate as local
from cotstates.llm.backend import Completion
from cotstates.traces.records import Question
from tests import tiny
from tests.scripted_server import body_of

PAPER, R1, QWEN = (512, 0.0, 1.0, None), (32768, 0.6, 0.95, None), (32768, 0.6, 0.95, 20)
QUESTIONS = [f"How many in box {n}?" for n in range(6)]
OFF = {"enable_thinking": False}
HYBRID = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"


def sent(server):
    fields = ("max_tokens", "temperature", "top_p", "top_k")
    return [tuple(map(body.get, fields)) for _, body in server.requests]


@pytest.fixture
def ask(scripted, tmp_path):
    scripted.reply = lambda n: (200, {"content": "So 4."})

    def run(served=None, reader=cs.Model(), questions=QUESTIONS, **options):
        settings = cs.ServerGeneration(
            base_url=scripted.url, model=served, concurrency=1, **options
        )
        reader = replace(reader, dtype="float32")
        return cs.generate(questions, model=reader, generation=settings, cache_dir=tmp_path / "c")

    return run


@pytest.fixture
def checkpoint(tiny_model, tmp_path):
    def save(template_end, **sampling):
        folder = shutil.copytree(tiny_model, tmp_path / "step_500")
        (folder / "chat_template.jinja").write_text(tiny.TEMPLATE + template_end)
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 1} | sampling))
        return folder

    return save


@pytest.mark.parametrize(
    ("reader", "served", "options", "expected"),
    [
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", None, {}, R1),
        ("Qwen/Qwen2.5-7B-Instruct", None, {}, PAPER),
        ("Qwen/Qwen2.5-7B-Instruct", "qwen3:8b", {}, QWEN),
        ("Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen3-8B", OFF, PAPER),
        ("Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen3-4B-Instruct-2507", {}, PAPER),
        ("Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen3-4B-Thinking-2507", {}, QWEN),
        ("Qwen/Qwen2.5-7B-Instruct", "openai/gpt-oss-20b", {}, (32768, 1.0, 1.0, None)),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "llama-3.1-8b", {}, PAPER),
        ("Qwen/Qwen3-1.7B", None, {}, QWEN),
        ("Qwen/Qwen3-1.7B", None, OFF, PAPER),
    ],
)
def test_a_served_model_is_known_by_its_name(ask, scripted, reader, served, options, expected):
    ask(served, cs.Model(name=reader, template_options=options), QUESTIONS[:1])
    assert sent(scripted) == [expected]


@pytest.mark.parametrize(
    ("template_end", "options", "thinks"),
    [
        ("", {}, False),
        ("<think>\n", {}, True),
        (HYBRID, {}, True),
        (HYBRID, OFF, False),
        ("{% if thinking %}[reason at length]{% endif %}", {}, False),
        ("{% if thinking %}[reason at length]{% endif %}", {"thinking": True}, True),
        ("Reason between <think> and </think>, and then reply.", {}, True),
        ("{% set past = messages[0].content.split('</think>')[-1] %}", {}, True),
        (
            "{% if messages[0].reasoning %}<think>{{ messages[0].reasoning }}</think>{% endif %}",
            {},
            False,
        ),
        ("{% if messages[0].thinking %}<|channel|>analysis<|message|>{% endif %}", {}, True),
    ],
)
def test_a_checkpoint_is_known_by_its_template(
    ask, scripted, checkpoint, template_end, options, thinks
):
    folder = checkpoint(template_end, do_sample=True, temperature=0.8, top_p=0.9, top_k=40)
    ask(None, cs.Model(name=str(folder), template_options=options), QUESTIONS[:1])
    assert sent(scripted) == [(1024, 0.8, 0.9, 40) if thinks else PAPER]  # 1024 is its context


def test_what_the_user_sets_wins(ask, scripted):
    for options in ({"max_new_tokens": 512}, {"temperature": 0}, {"temperature": 1.0, "top_k": 0}):
        ask("QwQ-32B", questions=QUESTIONS[:1], **options)
    assert sent(scripted) == [(512, *QWEN[1:]), (32768, *PAPER[1:]), (32768, 1.0, 0.95, None)]


def test_top_k_is_part_of_the_caches_key_and_auto_is_not(ask, scripted):
    ask("QwQ-32B", questions=QUESTIONS[:1])
    ask("QwQ-32B", questions=QUESTIONS[:1], max_new_tokens=32768, temperature=0.6, top_k=20)
    ask("QwQ-32B", questions=QUESTIONS[:1], top_k=40)
    assert sent(scripted) == [QWEN, (*QWEN[:3], 40)]


def thinker(server, *, parses):
    """It needs 3,000 tokens. With no parser, the opening tag is in the prompt."""

    def reply(n):
        if server.requests[n - 1][1]["max_tokens"] < 3000:
            return 200, {"reasoning" if parses else "content": "Let me see"}, "length"
        if parses:
            return 200, {"reasoning": "Let me see.", "content": "So 4."}
        return 200, {"content": "Let me see.\n</think>\n\nSo 4."}

    server.reply = reply


@pytest.mark.parametrize("parses", [True, False])
@pytest.mark.parametrize("samples", [1, 2])
def test_a_served_model_is_known_by_its_replies(ask, scripted, parses, samples):
    thinker(scripted, parses=parses)
    traces = ask("step_500", samples=samples)
    assert [trace.truncated for trace in traces] == [False] * 6 * samples
    assert sent(scripted).count(R1) == 6 * samples
    scripted.requests.clear()
    ask("step_500", questions=[*QUESTIONS, "And one more?"], samples=samples)
    assert sent(scripted) == [R1] * samples


def test_tags_that_the_prompt_asks_for_or_that_are_empty_show_no_thinking(ask, scripted):
    scripted.reply = lambda n: (200, {"content": f"<think>{'add' * (n == 1)}</think> So 4."})
    ask("plain", questions=["Reason in <think> tags. How many?"])
    ask("plain", questions=["How many?"])
    assert sent(scripted) == [PAPER, PAPER]


def test_samples_of_a_model_that_does_not_think_need_a_temperature(ask):
    with pytest.raises(cs.CotstatesError, match="would repeat one greedy trace"):
        ask("plain", samples=2)


@pytest.mark.parametrize(
    ("refusal", "is_cap", "least"),
    [
        ("The context holds 8192 tokens, and you want {total}: {prompt} and {limit}", False, 8091),
        ("max_tokens={limit} is over max_model_len=8,192", False, 8091),
        ("max_tokens may be 8192 at most", True, 8192),
        ("too many tokens (request 77)", False, 4096),
    ],
)
def test_a_server_is_asked_for_what_its_context_holds(ask, scripted, refusal, is_cap, least):
    taken = []

    def reply(n):
        limit = scripted.requests[n - 1][1]["max_tokens"]
        if limit + 100 * (not is_cap) > 8192:
            text = refusal.format(total=limit + 100, prompt=100, limit=limit)
            return 400, json.dumps({"error": {"message": text}}).encode()
        taken.append(limit)
        return 200, body_of({"content": f"Room for {limit}."}, usage={"prompt_tokens": 100})

    scripted.reply = reply
    (trace,) = ask("QwQ-32B", questions=QUESTIONS[:1])
    assert trace.response == f"Room for {max(taken)}."
    assert max(taken) >= least


def test_a_long_reply_is_waited_for(ask, monkeypatch):
    import httpx2

    waits, send = [], httpx2.HTTPTransport.handle_request

    def timed(transport, request):
        waits.append(request.extensions["timeout"]["read"])
        return send(transport, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", timed)
    for served, options in [("plain", {}), ("QwQ-32B", {}), ("QwQ-7B", {"timeout": 50.0})]:
        ask(served, questions=QUESTIONS[:1], **options)
    assert waits[1::2] == [600, 16384, 50]  # each follows a request for the list of models


@pytest.fixture
def asked_locally(monkeypatch):
    """In place of decoding: a writer that thinks if `asked.thinks`."""

    class Asked(list):
        thinks = False

    def write(*, requests, settings, **_):
        asked.append((settings.max_new_tokens, settings.temperature, settings.top_p))
        text = "<think>\nLet me see" if asked.thinks else "So 4."
        yield {i: Completion(text=text, truncated=False) for i in range(len(requests))}

    asked = Asked()
    monkeypatch.setattr(local, "generate", write)
    return asked


def test_a_local_checkpoint_is_known_by_its_replies(checkpoint, asked_locally, tmp_path):
    asked_locally.thinks = True
    model = cs.Model(name=str(checkpoint("")), dtype="float32")
    cs.generate(QUESTIONS, model=model, cache_dir=tmp_path / "c")
    assert asked_locally == [(512, 0.0, 1.0), (1024, 0.6, 0.95)]


def test_the_cache_alone_knows_what_a_model_wrote_with(checkpoint, asked_locally, tmp_path):
    folder, cache = checkpoint(HYBRID, temperature=0.9), Cache(tmp_path / "c")
    model = cs.Model(name=str(folder), dtype="float32")
    questions = [Question(id="0", question="?", prompt="?")]
    written = generate_traces(questions, model, cs.LocalGeneration(), Workspace(cache=cache))
    shutil.rmtree(folder)
    offline = Workspace(cache=cache, cache_only=True)
    assert generate_traces(questions, model, cs.LocalGeneration(), offline) == written
    pinned = pin(model, offline)  # as a job's is, before it generates
    assert generate_traces(questions, pinned, cs.LocalGeneration(), offline) == written
    assert asked_locally == [(1024, 0.9, 0.95)]


THOUGHT = "<think>\nFirst add the boxes.\nThen count each apple.\n</think>\n\nThe answer is 4."


def intervene(intervention, settings, response=THOUGHT, **options):
    writer = options.get("model", settings["model"]).name
    return cs.analyse(
        [{"question": q, "answer": "4", "response": response, "model": writer} for q in QUESTIONS],
        segmentation="lines",
        clustering=cs.KMeans(k_clu=2),
        intervention=intervention,
        **settings | options,
    )


@pytest.mark.parametrize("template_end", [HYBRID, ""])
def test_continuations_of_thinking_are_sampled_as_thinking_is(
    checkpoint, asked_locally, tiny_settings, tmp_path, template_end
):
    model = cs.Model(name=str(checkpoint(template_end)), dtype="float32")
    intervene(cs.Branch(rollouts=2), tiny_settings, model=model, cache_dir=tmp_path / "c")
    assert asked_locally == [(1024, 0.6, 0.95)]


@pytest.mark.parametrize(
    ("served", "fields", "response"),
    [
        ("QwQ-32B", {}, "First add.\nThen count"),  # cut off before any tag
        ("step_500", {}, THOUGHT),
        ("step_500", {}, THOUGHT.removeprefix("<think>")),
        ("Qwen3-8B", {"chat_template_kwargs": OFF}, THOUGHT),
    ],
)
def test_thinking_is_never_sent_back_as_a_message(
    scripted, tiny_settings, served, fields, response
):
    server = cs.ServerGeneration(base_url=scripted.url, model=served, extra_body=fields)
    scripted.reply = lambda n: (200, {"content": ""}, "stop")
    with pytest.raises(cs.CotstatesError, match=r"(?s)cannot resume.*404.*generation=local"):
        intervene("answer", tiny_settings, response, generation=server)
    assert not scripted.requests


def test_more_room_is_advised_only_to_a_run_that_wrote_its_traces(project, scripted, tiny_settings):
    scripted.reply = lambda n: (200, {"content": f"Step 1: Add {n}.\n\nStep 2: Then"}, "length")
    project.call(*project.base, *scripted.arguments, "hydra.run.dir=run")
    written = cs.load_run(project.folder / "run")
    loaded = cs.analyse(written.traces, clustering=cs.KMeans(k_clu=2), **tiny_settings)
    said = [[w for w in run.warnings if "cut off before" in w] for run in (written, loaded)]
    assert ["max_new_tokens" in text for (text,) in said] == [True, False]
