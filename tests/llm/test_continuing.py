"""A server resumes thinking from the tokens that a local model would be given."""

import json
from dataclasses import replace
from datetime import datetime
from functools import cache

import pytest

import cotstates as cs
from cotstates.llm import dispatch
from cotstates.llm.backend import FailedRequest, Request, TracePrefix
from cotstates.llm.continuing import ContinuingBackend
from cotstates.llm.server import ServerBackend
from cotstates.traces.records import Trace
from cotstates.traces.thinking import closing_at, opener_length
from tests.llm.templated_server import (
    CUE,
    FAMILIES,
    REPLY,
    STEPS,
    THOUGHT,
    render,
    save_tokenizer,
    serve,
    tokenizer_of,
)

STORED = f"<think>\n{THOUGHT}\n</think>\n\n{REPLY}"
QUESTION = "How many?"
QWEN, R1, OSS = (FAMILIES[name] for name in ("qwen3", "r1", "gpt-oss"))


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: save_tokenizer(family, tmp_path_factory.mktemp("tokenizer")))


@pytest.fixture
def resume(scripted, folder_of):
    def run(family, response, ends, cue="", reader=None, writer=None, **options):
        settings = cs.ServerGeneration(base_url=scripted.url, retries=0, concurrency=1, **options)
        model = reader or cs.Model(name=folder_of(family))
        trace = Trace(question=QUESTION, response=response, model=writer)
        prefixes = [TracePrefix(trace, n, cue and closing_at(response, n) + cue) for n in ends]
        requests = [Request(QUESTION, 0, prefix=prefix) for prefix in prefixes]
        batches = ContinuingBackend(model, settings, True).generate(requests, lambda n: None)
        return [reply for batch in batches for reply in batch.values()]

    return run


def after(step, response=STORED):
    return response.index(step) + len(step)


@pytest.mark.parametrize("owner", ["vllm", "llamacpp"])
@pytest.mark.parametrize("name", FAMILIES)
def test_from_any_point_the_model_writes_the_rest(scripted, resume, name, owner):
    serve(scripted, family := FAMILIES[name], owner)
    closer = after("again.")
    ends = [opener_length(STORED), after("price.\n\n"), after("We n"), *range(closer, closer + 16)]
    replies = resume(family, STORED, ends)
    assert [STORED[: r.resumed_at] + r.text for r in replies] == [STORED] * len(ends)
    assert not any(reply.truncated for reply in replies)
    assert [reply.resumed_at for reply in replies[:2]] == ends[:2]
    head = render(family, [{"role": "user", "content": QUESTION}], datetime(2024, 7, 26))
    given = head.removesuffix(family.opener) + family.opener + f"{STEPS[0]}\n\n"
    assert scripted.prompts[1 - len(ends)] == given


@pytest.mark.parametrize("name", ["qwen3", "r1", "gpt-oss"])
def test_sent_back_as_a_message_the_thinking_would_be_altered(scripted, name):
    serve(scripted, FAMILIES[name], parses=False)
    backend = ServerBackend(cs.Model(), cs.ServerGeneration(base_url=scripted.url))
    start = STORED[: after("half.\n\n")] + f"\n</think>\n\n{CUE}"
    list(backend.generate([Request(QUESTION, 0, start)], lambda n: None))
    assert FAMILIES[name].opener + start.removeprefix("<think>\n") not in scripted.prompts[0]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    "response",
    [STORED, STORED.removeprefix("<think>\n"), OSS.opener + THOUGHT + OSS.closer + REPLY],
    ids=["tagged", "opened in the prompt", "channels"],
)
def test_an_answer_is_forced_after_the_models_own_closer(scripted, resume, name, response):
    serve(scripted, family := FAMILIES[name])
    ends = [opener_length(response), *(after(step, response) for step in STEPS), len(response)]
    replies = resume(family, response, ends, f"\n\n{CUE}")
    assert [reply.text for reply in replies] == [" 1."] * 3 + [" 12."] * 3
    (rest,) = resume(family, response, ends[1:2])
    assert response[: rest.resumed_at] + rest.text == response


def test_thinking_that_was_cut_off_before_any_tag_is_closed(scripted, resume):
    serve(scripted, R1, parses=False)
    assert resume(R1, THOUGHT, [len(THOUGHT)], f"\n\n{CUE}")[0].text == " 12."


@pytest.mark.parametrize("name", FAMILIES)
def test_an_empty_block_that_the_parser_took_is_put_back(scripted, resume, name):
    block = (family := FAMILIES[name]).opener + family.closer
    for parses, writer in [(True, "m"), (True, "another"), (False, "m")]:
        serve(scripted, family, parses=parses)
        (reply,) = resume(family, REPLY, [len("The answer")], writer=writer, model="m")
        assert reply.resumed_at == len("The answer")
        assert scripted.prompts[-1].endswith(f"{block}The answer") == (parses and writer == "m")


def test_options_reach_the_template_and_not_the_completion(scripted, resume):
    serve(scripted, QWEN)
    off = {"chat_template_kwargs": {"enable_thinking": False, "unheard_of": 1}}
    resume(QWEN, REPLY, [0], extra_body=off)
    assert scripted.prompts[-1].endswith("</think>\n\n")
    assert "chat_template_kwargs" not in scripted.requests[-1][1]
    serve(scripted, OSS)
    resume(OSS, STORED, [8], extra_body={"reasoning_effort": "low", "max_completion_tokens": 99})
    assert "Effort: low" in scripted.prompts[-1] and scripted.requests[-1][1]["max_tokens"] == 99


@pytest.mark.parametrize("key", ["tokenizer", "model"])
def test_the_reader_need_not_be_the_served_model(scripted, resume, folder_of, key):
    serve(scripted, OSS)
    reader = cs.Model(name=folder_of(QWEN))
    (reply,) = resume(OSS, STORED, [after("half.")], reader=reader, **{key: folder_of(OSS)})
    assert STORED[: reply.resumed_at] + reply.text == STORED


MORE = QWEN._replace(template="Be kind. " + QWEN.template)
SPLITS = QWEN._replace(plain=(*QWEN.plain, "1234567"))


@pytest.mark.parametrize(
    ("served", "options", "ours", "cause"),
    [
        (MORE, {}, QWEN, r"chat template is another: .* \d+ and \d+ tokens, and ours"),
        (SPLITS, {}, QWEN, "its tokenizer is another"),
        (R1, {"counts": False}, QWEN, "its vocabulary or chat template is another"),
        (R1._replace(plain=R1.plain[::-1]), {}, R1, "its vocabulary or chat template is another"),
        (OSS, {"owner": "other"}, OSS, "strips the delimiters"),
    ],
)
def test_a_server_whose_prompts_are_not_ours_is_refused(
    scripted, resume, served, options, ours, cause
):
    serve(scripted, served, **options)
    with pytest.raises(cs.CotstatesError, match=rf"(?s){cause}.*generation\.tokenizer"):
        resume(ours, STORED, [after("half.")])
    assert not any("half" in prompt for prompt in scripted.prompts)


def test_a_closer_that_is_stripped_is_no_cut_off_thinking(scripted, resume):
    family = R1._replace(special=(*R1.special, *R1.plain), plain=())
    serve(scripted, family, "other")
    (reply,) = resume(family, STORED, [after("half.")])
    assert isinstance(reply, FailedRequest) and "without </think>" in reply.cause
    (reply,) = resume(family, STORED, [after("half.")], extra_body={"skip_special_tokens": False})
    assert reply.text.endswith(f"</think>\n\n{REPLY}")


def test_a_prompt_that_the_server_cuts_gets_no_reply(scripted, resume):
    whole = serve(scripted, QWEN)

    def reply(n):
        body = json.loads(whole(n)[1])
        if "half" in scripted.prompts[-1]:
            body["usage"]["prompt_tokens"] -= 1
        return 200, json.dumps(body).encode()

    scripted.reply = reply
    kept, cut = resume(QWEN, STORED, [after("price."), after("half.")])
    assert kept.text.endswith(REPLY) and "tokens of a prompt of" in cut.cause


def test_a_traces_own_tokens_are_sent(scripted, folder_of):
    serve(scripted, QWEN)
    encode = tokenizer_of(QWEN).encode
    ids = [*encode("<think>\n"), *(encode(letter)[0] for letter in "First find")]
    trace = Trace(question=QUESTION, response="<think>\nFirst find", token_ids=tuple(ids))
    settings = cs.ServerGeneration(base_url=scripted.url)
    backend = ContinuingBackend(cs.Model(name=folder_of(QWEN)), settings, True)
    request = Request(QUESTION, 0, prefix=TracePrefix(trace, len(trace.response)))
    list(backend.generate([request], lambda n: None))
    assert scripted.requests[-1][1]["prompt"][-len(ids) :] == ids != encode(trace.response)


@pytest.mark.slow
@pytest.mark.parametrize("intervention", [cs.Answer(), cs.Branch(rollouts=2)], ids=lambda i: i.kind)
def test_a_served_models_thinking_is_written_and_then_resumed(
    scripted, folder_of, tiny_settings, intervention
):
    serve(scripted, OSS)
    server = cs.ServerGeneration(base_url=scripted.url, model="gpt-oss-20b")
    questions = [{"question": f"Box {n}?", "answer": "12"} for n in range(2)]
    where = {name: tiny_settings[name] for name in ("model", "cache_dir")}
    traces = cs.generate(questions, generation=server, **where)
    assert {trace.response for trace in traces} == {STORED}
    options = {"segmentation": "lines", "clustering": cs.KMeans(k_clu=2), **tiny_settings}
    options |= {"intervention": intervention, "embedding": cs.Pooled(layer=0)}
    options["generation"] = replace(server, tokenizer=folder_of(OSS))
    run = cs.analyse(traces, **options)
    if intervention.kind == "answer":
        assert run.tables["forced"]["correct"].tolist() == [0, 0, 0, 1, 1] * 2
    else:
        assert run.tables["continuations"]["correct"].tolist() == [True] * 2 * 2 * 6
    n_requests, scripted.owner = len(scripted.requests), 503
    cs.generate(questions, generation=options["generation"], **where)
    cs.analyse(traces, **options)
    assert len(scripted.requests) == n_requests


OPENAIS = {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}


@pytest.fixture
def sent(scripted):
    def ask(owner, **options):
        scripted.owner, scripted.reply = owner, lambda n: (200, {"content": "4"})
        settings = cs.ServerGeneration(base_url=scripted.url, temperature=0.6, **options)
        list(ServerBackend(cs.Model(), settings).generate([Request("?", 0)], lambda n: None))
        return scripted.requests[-1][1]

    return ask


def test_a_server_is_left_no_sampling_to_choose(sent):
    off = {"min_p": 0, "presence_penalty": 0, "frequency_penalty": 0}
    for owner in ("vllm", "sglang"):
        assert (off | {"top_k": -1, "repetition_penalty": 1}).items() <= sent(owner).items()
    body = sent("llamacpp")
    assert (off | {"top_k": 0, "repeat_penalty": 1}).items() <= body.items()
    assert body["samplers"].index("temperature") < body["samplers"].index("top_p")
    body = sent("vllm", top_k=20, extra_body={"min_p": 0.1, "repetition_penalty": None})
    assert (body["top_k"], body["min_p"]) == (20, 0.1) and "repetition_penalty" not in body


@pytest.mark.parametrize("owner", ["system", "library", None, 401, 404, 501])
def test_another_server_gets_only_openais_fields(sent, owner):
    assert sent(owner).keys() == OPENAIS


def test_a_busy_server_is_not_taken_for_another(sent, scripted, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_PAUSE", 0)
    with pytest.raises(cs.CotstatesError, match="503"):
        sent(503)
    assert not scripted.requests


def test_replies_from_before_the_sampling_was_sent_have_another_key():
    settings = cs.ServerGeneration(base_url="http://localhost/v1", model="m")
    assert ServerBackend(cs.Model(), settings).key() != {"server": settings.base_url, "name": "m"}
