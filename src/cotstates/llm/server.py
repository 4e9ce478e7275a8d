"""Write responses with an OpenAI-compatible server."""

import asyncio
import os
from collections.abc import Callable, Sequence

import openai
from openai.types.chat import ChatCompletion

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
    try:
        asyncio.run(_ask_all(requests, settings, model, keep, key or "none"))
    except openai.OpenAIError as error:
        cause = str(error).replace(key, "***") if key else str(error)
        raise CotstatesError(
            redact(
                f"The server at {settings.base_url} failed: {cause}\n"
                "Finished traces are cached, and the same command resumes."
            )
        ) from None


async def _ask_all(
    requests: Sequence[Request],
    settings: ServerGeneration,
    model: str,
    keep: Callable[[int, Completion], None],
    key: str,
) -> None:
    waiting = enumerate(requests)
    failures: list[Exception] = []

    async def work(client: openai.AsyncOpenAI) -> None:
        for index, request in waiting:
            if failures:  # requests in flight still finish and are kept
                return
            try:
                reply = await client.chat.completions.create(
                    model=model,
                    messages=[{"role": "user", "content": request.prompt}],
                    max_tokens=settings.max_new_tokens,
                    temperature=settings.temperature,
                    top_p=settings.top_p,
                    seed=request.seed,
                )
                keep(index, _completion(reply))
            except (openai.OpenAIError, CotstatesError) as error:
                failures.append(error)

    async with openai.AsyncOpenAI(
        base_url=settings.base_url,
        api_key=key,
        max_retries=settings.retries,
        timeout=settings.timeout,
    ) as client:
        await asyncio.gather(*(work(client) for _ in range(settings.concurrency)))
    if failures:
        raise failures[0]


def _completion(reply: ChatCompletion) -> Completion:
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
