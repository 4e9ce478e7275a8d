"""Say, before a local model writes, how long that may take."""

import logging
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from cotstates.llm.activations import from_model_output
from cotstates.llm.decode import Decoder
from cotstates.llm.devices import most_rows

log = logging.getLogger(__name__)

ROWS_TIMED = 24
WORTH_SAYING = 120  # seconds
LONGEST_OVER_USUAL = 3
WITH_ATTENTION = 1.4
"""What attention to a few thousand tokens adds to a pass that has none to attend to."""


class Speed(NamedTuple):
    """The seconds of a pass, as a fixed part and a part for each token."""

    a_pass: float
    a_token: float

    def seconds(self, n_passes: float, n_tokens: float) -> float:
        return WITH_ATTENTION * (n_passes * self.a_pass + n_tokens * self.a_token)


def announce_time(network: PreTrainedModel, decoder: Decoder, budget: int) -> None:
    """Log the likely time of a decoder that has not begun and the longest, unless that is short."""
    rows, speed = decoder.waiting, measure_speed(network)
    usual = [min(decoder.usual_tokens(), row.limit) for row in rows]
    prompts = decoder.tokens_left() - sum(usual)

    def seconds(lengths: Sequence[float], longest: float) -> float:
        held = sum(row.n_prompt + n for row, n in zip(rows, lengths, strict=True)) / len(rows)
        at_once = min(most_rows(network.device), max(1, budget // held))
        return speed.seconds(max(longest, sum(lengths) / at_once), prompts + sum(lengths))

    limits = [row.limit for row in rows]
    likely = seconds(usual, min(max(limits), LONGEST_OVER_USUAL * max(usual)))
    if (most := seconds(limits, max(limits))) >= WORTH_SAYING:
        log.info(
            f"This may take about {roughly(likely)}, if a reply has {max(usual):,.0f} tokens on "
            f"average, and {roughly(most)} or more if all run to their limit. If it is stopped, "
            "the same command goes on from there."
        )


@torch.inference_mode()
def measure_speed(network: PreTrainedModel) -> Speed:
    """From a pass of one token, and one of as many as fill the device."""

    def timed(n_rows: int) -> float:
        ids = torch.zeros(n_rows, 1, dtype=torch.long, device=network.device)
        start = perf_counter()
        from_model_output(network, ids, [])
        ids.sum().item()  # waits for a GPU
        return perf_counter() - start

    n_rows = ROWS_TIMED if network.device.type == "cpu" else most_rows(network.device) // 4
    one, many = min(timed(1), timed(1)), timed(n_rows)
    a_token = max(0.0, many - one) / (n_rows - 1)
    return Speed(max(0.0, one - a_token), a_token)


def roughly(seconds: float) -> str:
    """As in "40 minutes" or "2.5 hours"."""
    if seconds < 90:
        return "a minute"
    minutes = seconds / 60
    if minutes < 90:
        return f"{round(minutes) if minutes < 20 else 5 * round(minutes / 5)} minutes"
    return f"{float(f'{minutes / 60:.2g}'):g} hours"
