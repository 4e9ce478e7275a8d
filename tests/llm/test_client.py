"""The environment's keys go only to their own host, and any reply is parsed."""

import httpx2
import pytest

import cotstates as cs
from cotstates.llm.backend import Completion, FailedRequest, Request
from cotstates.llm.client import completion_of
from cotstates.llm.server import ServerBackend
from tests.scripted_server import body_of, scripted_server

SECRETS = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ADMIN_KEY": "secret-admin",
    "OPENAI_ORG_ID": "secret-organisation",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: secret-team\nauthorization: secret-own\nCookie: secret-jar",
    "MY_KEY": "secret-mine",
}
JSON = {"content-type": "application/json"}
OPENAIS = {"key", "organisation", "project", "team", "jar"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


def ask(base_url, **options):
    settings = cs.ServerGeneration(base_url=base_url, retries=0, **options)
    (batch,) = ServerBackend(cs.Model(), settings).generate(
        [Request("How many?", 0)], lambda n: None
    )
    assert batch[0].text == "4"


def secrets_in(headers):
    return {value.partition("secret-")[2] for value in headers.values() if "secret-" in value}


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://api.openai.com/v1", OPENAIS),
        ("https://eu.api.openai.com:443/v1", OPENAIS),
        ("http://api.openai.com/v1", set()),
        ("https://api.openai.com:8443/v1", set()),
        ("https://api.openai.com.example.test/v1", set()),
        ("https://example.test/api.openai.com", set()),
    ],
)
def test_only_openai_gets_openais_variables(address, expected, monkeypatch):
    seen = []

    def answer(transport, request):  # in place of the network
        seen.append(secrets_in(request.headers))
        return httpx2.Response(200, content=body_of({"content": "4"}), headers=JSON)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", answer)
    ask(address)
    assert seen == [expected] * 2  # the list of models, then the question


@pytest.mark.parametrize(
    ("named", "expected"), [(None, set()), ("MY_KEY", {"mine"}), ("OPENAI_API_KEY", {"key"})]
)
def test_another_host_gets_only_the_key_that_is_named(scripted, named, expected):
    scripted.reply = lambda n: (200, {"content": "4"})
    ask(scripted.url, **{"api_key_env": named} if named else {})
    assert list(map(secrets_in, scripted.headers)) == [expected]


def test_the_declared_host_gets_them_and_one_that_it_redirects_to_does_not(scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    with scripted_server() as other:
        scripted.reply = lambda n: (307, b"", {"Location": f"{other.url}/chat/completions"})
        other.reply = lambda n: (200, {"content": "4"})
        ask(scripted.url)
    assert [secrets_in(server.headers[0]) for server in (scripted, other)] == [OPENAIS, set()]


def test_a_refused_caller_is_told_what_to_set(scripted):
    scripted.reply = lambda n: (401, {"content": "who are you?"})
    with pytest.raises(cs.CotstatesError, match=r"generation\.api_key_env=NAME"):
        ask(scripted.url)
    with pytest.raises(cs.CotstatesError, match="UNSET_KEY is not set"):
        ask(scripted.url, api_key_env="UNSET_KEY")


THOUGHT = "<think>\nadd\n</think>\n\nSo 4."


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("message", "reason", "expected", "truncated"),
    [
        ({"content": "So 4."}, "stop", "So 4.", False),
        ({"content": "So 4."}, None, "So 4.", False),
        ({"content": "So 4."}, "STOP", "So 4.", False),
        ({"content": ""}, "stop", "", False),
        ({"content": "So"}, "length", "So", True),
        ({"content": "So"}, "model_length", "So", True),
        ({"content": "So"}, "content_filter", "So", True),
        ({"content": "So"}, "a_new_reason", "So", True),
        ({"content": None}, "length", "", True),
        ({"content": None, "reasoning": "add"}, "stop", "<think>\nadd", True),
        ({"content": "\nSo 4.", "reasoning_content": " add\n"}, "stop", THOUGHT, False),
        ({"content": [text("So "), text("4.")]}, "stop", "So 4.", False),
        (
            {"content": [{"type": "thinking", "thinking": [text("add")]}, text("So 4.")]},
            "stop",
            THOUGHT,
            False,
        ),
        ({"content": [{"type": "reasoning", "text": "add"}, "So 4."]}, "stop", THOUGHT, False),
    ],
)
def test_a_reply_is_whole_or_cut_off(message, reason, expected, truncated):
    found = completion_of({"message": message, "finish_reason": reason}, "")
    assert found == Completion(text=expected, truncated=truncated)


@pytest.mark.parametrize(
    ("message", "reason", "cause"),
    [
        ({"content": "So"}, "abort", "abort"),
        ({"content": "So"}, "error", "error"),
        ({"content": None}, "stop", "no content"),
        ({"content": []}, "stop", "no content"),
        (None, None, "no content"),
        ({"content": None, "refusal": "I will not"}, "stop", "I will not"),
    ],
)
def test_a_reply_that_broke_off_is_no_response(message, reason, cause):
    found = completion_of({"message": message, "finish_reason": reason}, "")
    assert isinstance(found, FailedRequest)
    assert cause in found.cause
