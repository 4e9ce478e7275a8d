import logging

import pytest

from cotstates.llm import estimate
from cotstates.llm.backend import Request
from cotstates.llm.estimate import Speed, measure_speed, roughly
from cotstates.llm.generate import generate
from cotstates.llm.settings import Generation
from tests import tiny


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (20, "a minute"),
        (400, "7 minutes"),
        (2500, "40 minutes"),
        (9100, "2.5 hours"),
        (1e6, "280 hours"),
    ],
)
def test_a_time_has_no_more_digits_than_it_deserves(seconds, words):
    assert roughly(seconds) == words


@pytest.mark.parametrize(("a_token", "said"), [(0.01, "about 25 minutes"), (1e-9, None)])
def test_a_long_wait_is_announced_before_any_token_is_written(a_token, said, monkeypatch, caplog):
    """50 replies of 2,000 tokens at 14 ms each are 23 minutes, and of 32,768 are 6.4 hours."""
    monkeypatch.setattr(estimate, "measure_speed", lambda network: Speed(0, a_token))
    monkeypatch.setattr(estimate.Decoder, "step", None)
    network = tiny.make_network(max_position_embeddings=40960)
    requests, settings = [Request("add", n) for n in range(50)], Generation(max_new_tokens=32768)
    with caplog.at_level(logging.INFO), pytest.raises(TypeError):
        next(generate(network, tiny.tokenizer(), requests, settings, announce=True))
    assert (said in caplog.text and "6.4 hours" in caplog.text) if said else not caplog.text


def test_a_pass_has_a_fixed_cost_and_one_for_each_token(monkeypatch):
    now = [0.0]

    def run(network, ids, layers):
        now[0] += 0.2 + 0.03 * len(ids)

    monkeypatch.setattr(estimate, "from_model_output", run)
    monkeypatch.setattr(estimate, "perf_counter", lambda: now[0])
    assert measure_speed(tiny.make_network()) == pytest.approx((0.2, 0.03))
