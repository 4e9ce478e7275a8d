"""The curves over the checkpoints, as a run prints them."""

import numpy as np
import pandas as pd

from cotstates.analyses.trend.findings import shown_changes, title_of, written
from cotstates.analyses.trend.measures import ACCURACY, AT_MOST, LENGTH
from cotstates.display.declarations import MOST_SMALL_ROWS, SmallTable, rows
from cotstates.display.formats import number, percent
from cotstates.display.naming import state_titles
from cotstates.result.record import Result

MOST_POINTS = 10


def curves_table(run: Result) -> SmallTable:
    """Length and accuracy, what changed, and then the largest states."""
    trend = run.tables["trend"].set_index("measure", drop=False)
    curves = run.tables["trend_points"].pivot(index="measure", columns="number", values="value")
    changes = sorted(shown_changes(run.tables), key=lambda row: -abs(row["change"]))
    largest = curves.loc[trend.index[trend["state"].notna()]].mean(axis=1).sort_values().index
    wanted = [LENGTH, ACCURACY, *(row["measure"] for row in changes), *largest[::-1]]
    measures = [each for each in dict.fromkeys(wanted) if each in curves.index and each != AT_MOST]
    places = np.linspace(0, curves.shape[1] - 1, MOST_POINTS).round().astype(int)
    curves, titles = curves.iloc[:, np.unique(places)], state_titles(run)
    cells = [
        [
            title_of(row, titles) + ("" if pd.isna(row["state"]) else ", of the tokens"),
            *(
                number(value, 0) if row["measure"] == LENGTH else percent(value)
                for value in curves.loc[row["measure"]].to_numpy()
            ),
        ]
        for row in rows(trend.loc[measures[:MOST_SMALL_ROWS]])
    ]
    return SmallTable(["Mean at checkpoint", *(written(float(n)) for n in curves.columns)], cells)
