"""A judge's replies, through the cache. Each is stored as it arrives, so a killed run resumes."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing

import numpy as np

from cotstates.cache.disk import Namespace, digest
from cotstates.cache.progress import progress_bar
from cotstates.cache.workspace import Workspace
from cotstates.errors import require
from cotstates.llm.backend import FailedRequest
from cotstates.llm.judge import Judge, ask_all
from cotstates.llm.judge_query import TOKENS_A_LABEL, Query

log = logging.getLogger(__name__)

GIVE_UP_AFTER = 24
"""So many unusable replies with no usable one, and the rest are not paid for."""
LATER_MARGIN = 1.25
"""The items of a later round are not chosen yet, and may be longer."""

Answer = list[str] | FailedRequest


def ask_judge(
    queries: Sequence[Query],
    judge: Judge,
    workspace: Workspace,
    *,
    what: str,
    later_tokens: int = 0,
    is_last_try: bool = True,
) -> list[Answer]:
    """For each query, a choice for each of its items, or why there is none.

    `what` names the items, such as "steps", and `later_tokens` are for rounds to come. An unusable
    reply is asked for again in the next run, since its cause may have been mended, unless that run
    may send nothing. Only the last try at its items is repeated, so that no label changes.
    """
    if not queries:
        return []
    usable, unusable = (
        workspace.cache.namespace("judge", {"judge": judge.identity(), "usable": is_usable})
        for is_usable in (True, False)
    )
    keys = [digest(query.messages(), query.response_format()) for query in queries]
    budget = 0 if judge.budget is None and workspace.cache_only else judge.budget
    # Jobs of a sweep take turns, so that a reply is paid for once.
    with workspace.cache.lock(judge.identity(), keys[0]):
        found: dict[str, Answer] = {k: v["labels"].tolist() for k, v in usable.get(keys).items()}
        if budget == 0 or (found and not is_last_try):
            failed = unusable.get([key for key in keys if key not in found])
            found |= {key: FailedRequest(str(row["cause"][0])) for key, row in failed.items()}
        if missing := {k: query for k, query in zip(keys, queries, strict=True) if k not in found}:
            _announce(
                list(missing.values()), len(found), judge, workspace, budget, what, later_tokens
            )
            found |= _send(missing, judge, usable, unusable, is_proven=bool(found))
    not_asked = FailedRequest(f"it was not asked, as the first {GIVE_UP_AFTER} were unusable")
    return [found.get(key, not_asked) for key in keys]


def first_cause(answers: Sequence[Answer]) -> str | None:
    """Why the first unusable one is so."""
    return next((each.cause for each in answers if isinstance(each, FailedRequest)), None)


def _announce(
    queries: Sequence[Query],
    n_cached: int,
    judge: Judge,
    workspace: Workspace,
    budget: int | None,
    what: str,
    later_tokens: int,
) -> None:
    n_items = sum(query.n_items for query in queries)
    n_tokens = sum(query.estimated_tokens for query in queries)
    cost = (
        f"{_counted(n_items, what)} in {_counted(len(queries), 'requests')}: about {n_tokens:,} "
        f"tokens in and {TOKENS_A_LABEL * n_items:,} out, and more if it thinks"
    )
    workspace.judge_tokens += n_tokens
    if later_tokens:
        cost += f". Later rounds will send about {later_tokens:,} more"
    enough = workspace.judge_tokens + round(LATER_MARGIN * later_tokens)
    limit = "cache_only=true allows none" if judge.budget is None else f"judge.budget is {budget:,}"
    require(
        budget is None or workspace.judge_tokens + later_tokens <= budget,
        f"The judge {judge.model} would be asked about {cost}. But {limit}, so these were not "
        f"sent. To allow them, set judge.budget={enough}.",
    )
    cached = f" The cache answered {_counted(n_cached, 'requests')}." if n_cached else ""
    log.info("Asking the judge %s about %s.%s", judge.model, cost, cached)


def _counted(n: int, plural: str) -> str:
    return f"{n:,} {plural.removesuffix('s') if n == 1 else plural}"


def _send(
    queries: Mapping[str, Query],
    judge: Judge,
    usable: Namespace,
    unusable: Namespace,
    *,
    is_proven: bool,
) -> dict[str, Answer]:
    keys, found = list(queries), dict[str, Answer]()
    answers = ask_all(judge, list(queries.values()))
    with progress_bar("Judging", len(keys), "requests") as advance, closing(answers):
        for index, answer in answers:
            found[keys[index]] = answer
            if isinstance(answer, FailedRequest):
                unusable.put({keys[index]: {"cause": np.array([answer.cause])}})
            else:
                usable.put({keys[index]: {"labels": np.array(answer)}})
                is_proven = True
            advance(1)
            if not is_proven and len(found) >= GIVE_UP_AFTER:
                break
    return found
