"""The `<think>` block of a reasoning model's response."""

OPEN, CLOSE = "<think>", "</think>"


def with_thinking(reasoning: str, reply: str) -> str:
    """One response from the two fields that servers return. No reply leaves the block open."""
    reasoning = reasoning.strip().removeprefix(OPEN).removesuffix(CLOSE).strip()
    if not reasoning or reasoning in reply.rpartition(CLOSE)[0]:
        return reply
    return f"{OPEN}\n{reasoning}" + (f"\n{CLOSE}\n\n{reply}" if reply.strip() else "")


def ends_while_thinking(response: str) -> bool:
    return response.rfind(OPEN) > response.rfind(CLOSE)


def thinking_end(response: str) -> int:
    """The offset just past the thinking, or 0 if there is none.

    The opening tag is not needed, because many chat templates put it in the prompt.
    """
    if ends_while_thinking(response):
        return len(response)
    return response.rfind(CLOSE) + len(CLOSE) if CLOSE in response else 0
