"""Write responses with an OpenAI-compatible server."""

import os
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

import openai

from cotstates.credentials import redact
from cotstates.errors import CotstatesError, require
from cotstates.llm.settings import Completion, Request, ServerGeneration


def ask_server(
    requests: Sequence[Request],
    settings: ServerGeneration,
    model: str,
    keep: Callable[[int, Completion], None],
) -> None:
    """Pass each completion to `keep` as it arrives, so that a failure loses none of them."""
    key = os.environ.get(settings.api_key_env)
    client = openai.OpenAI(
        base_url=settings.base_url,
        api_key=key or "none",  # the client insists on one
        max_retries=settings.retries,
        timeout=settings.timeout,
    )
    failures: list[Exception] = []

    def ask(index: int) -> tuple[int, Completion | None]:
        try:
            if not failures:  # after one, only the requests in flight finish
                return index, _ask(client, requests[index], settings, model)
        except (openai.OpenAIError, CotstatesError) as error:
            failures.append(error)
        return index, None

    # Unlike an executor's threads, these do not hold up an interrupted run.
    with client, ThreadPool(settings.concurrency) as pool:
        for index, completion in pool.imap_unordered(ask, range(len(requests))):
            if completion is not None:
                keep(index, completion)
    if failures:
        cause = str(failures[0]).replace(key, "***") if key else failures[0]
        raise CotstatesError(
            redact(f"The server at {settings.base_url} failed: {cause}")
            + "\nFinished traces are cached, and the same command resumes."
        )


def _ask(
    client: openai.OpenAI, request: Request, settings: ServerGeneration, model: str
) -> Completion:
    reply = client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": request.prompt}],
        max_tokens=settings.max_new_tokens,
        temperature=settings.temperature,
        top_p=settings.top_p,
        seed=request.seed,
    )
    require(
        getattr(reply, "choices", None),
        "The server's reply holds no completion; generation.base_url usually ends in /v1",
    )
    choice = reply.choices[0]
    text = choice.message.content or ""
    truncated = choice.finish_reason in ("length", "content_filter")
    extra = choice.message.model_extra or {}
    if reasoning := extra.get("reasoning_content") or extra.get("reasoning"):
        closing = "" if truncated and not text else "\n</think>\n\n"
        text = f"<think>\n{reasoning.strip()}{closing}{text.lstrip()}"
    return Completion(text=text, truncated=truncated)
