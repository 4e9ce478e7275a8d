"""The roles' shares of the tokens, as a run prints them."""

from collections.abc import Sequence

import pandas as pd

from cotstates.analyses.profile.findings import differing_states
from cotstates.analyses.profile.shares import overall, profiles_by_group
from cotstates.display.declarations import SmallTable, shown_states
from cotstates.display.formats import MISSING, number, percent, percent_range
from cotstates.display.naming import group_title, state_titles, text_of
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import shorten
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate

MOST_GROUPS = 4
_HEADS = {Basis.STATES: "Share of tokens", Basis.AUDIT: "Tokens, corrected"}


def share_table(run: Result, cited: Sequence[int]) -> SmallTable:
    profile, titles = overall(run.tables["profile"]).set_index("state"), state_titles(run)
    has_shares = profile["token_share"].notna().any() and "profile" not in run.outdated
    sizes = profile["token_share"] if has_shares else run.states["n_steps"]
    states, others = shown_states(sizes, cited)
    if has_shares:
        head = _HEADS.get(basis_of(run), "Tokens, as marked")
        shares = (Estimate.read(profile.loc[state].to_dict(), "token_share") for state in states)
        columns = [("all traces", [*map(percent_range, shares), percent(sizes[others].sum())])]
        columns += _by_group(run, states, others)
    else:
        head = "State"
        columns = [("Steps", [number(n, 0) for n in (*sizes[states], sizes[others].sum())])]
    columns.insert(0, (head, [*(titles[state] for state in states), f"{len(others)} others"]))
    words, meanings = [0], [text_of(run.states["description"][state]) for state in states]
    if len(columns) == 2 and any(meanings):
        words.append(2)
        columns.append(("What such a step does", [*meanings, ", ".join(titles[s] for s in others)]))
    cells = list(zip(*(column for _, column in columns), strict=True))
    return SmallTable([head for head, _ in columns], cells if others else cells[:-1], words)


def _by_group(run: Result, states: list[int], others: list[int]) -> list[tuple[str, list[str]]]:
    """A column for each group or, if they are many, for the two ends."""
    shares = pd.DataFrame(
        {
            group_title(group): table.set_index("state")["token_share"]
            for group, table in profiles_by_group(run).items()
        }
    ).dropna(axis=1, how="all")
    if shares.shape[1] < 2:
        return []
    if shares.shape[1] <= MOST_GROUPS:
        return [
            (str(group), [*map(percent, own[states]), percent(own[others].sum())])
            for group, own in shares.items()
        ]
    if not differing_states(run):  # or the ends of mere noise would pass for a ranking
        return []
    rows = [shares.T[state].dropna().sort_values(kind="stable") for state in states]
    return [
        (
            head,
            [
                f"{shorten(str(r.index[end]), 22)} {percent(r.iloc[end]):>3}" if len(r) else MISSING
                for r in rows
            ]
            + [""],
        )
        for head, end in {"lowest group": 0, "highest group": -1}.items()
    ]
