"""Have the writer go on from the places in some traces."""

import logging
from collections.abc import Sequence

from cotstates.arrays import Arrays
from cotstates.errors import require
from cotstates.llm.writer import Request, Resume
from cotstates.pipeline.cache import digest
from cotstates.pipeline.writing import Rebuild, Writing

log = logging.getLogger(__name__)


def resume_all(
    writing: Writing,
    places: Sequence[Resume],
    expected_tokens: Sequence[int],
    *,
    times: int = 1,
    rebuild: Rebuild = lambda *_: (),
) -> list[Arrays]:
    """`times` replies for each place in turn. A key holds no more than the writer is given."""
    keys = [
        digest(trace.user_message, trace.response, trace.token_ids, end, cue, n)
        for trace, end, cue in places
        for n in range(times)
    ]
    requests = [Request(p.trace.user_message, 0, resume=p) for p in places for _ in range(times)]

    def announce(missing: list[int]) -> None:
        expected = sum(expected_tokens[index // times] for index in missing)
        announce_cost(writing, len(missing), expected)

    rows = writing.replies(keys, requests, rebuild=rebuild, announce=announce)
    causes = [row["cause"][0] for row in rows if "cause" in row]
    require(
        not causes,
        f"The server gave no response to {len(causes)} of {len(rows)} {writing.what}. The same "
        f"command asks for just those again. The first cause: {''.join(causes[:1])[:1000]}",
    )
    return rows


def announce_cost(writing: Writing, n_replies: int, expected_tokens: float) -> None:
    most = n_replies * writing.generation.max_new_tokens
    usual = f"about {expected_tokens:,.0f} tokens, and " if expected_tokens < most else ""
    log.info(
        f"Cost: {n_replies:,} {writing.what} to write, which is {usual}at most {most:,} tokens."
    )
