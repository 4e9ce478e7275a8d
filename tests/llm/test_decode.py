"""Continuous batching: whatever the schedule, a row writes what it would alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cotstates import CotstatesError
from cotstates.llm import decode, generate, kv_cache, paged_attention
from cotstates.llm.backend import Request, SteeringVector, Unfinished
from cotstates.llm.batches import PaddedBatch, PagedBatch, Row
from cotstates.llm.sampling import Sampler, draft
from cotstates.llm.settings import Generation, Sampling
from tests import tiny
from tests.llm.test_generate import REQUESTS, STOPS, generate_all

GREEDY = Sampler(Sampling(), vocabulary=10**6)
SAMPLED = Generation(max_new_tokens=60, temperature=1.0)
VECTOR = SteeringVector(2, np.linspace(-2, 2, 32, dtype=np.float32))


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(kv_cache, "PAGE", 5)
    monkeypatch.setattr(paged_attention, "PAGE", 5)
    monkeypatch.setattr(paged_attention, "QUERY_BLOCK", 7)


def decoded(network, batch, prompts, limits, budget=10**6, stops=(), each_pass=lambda _: None):
    rows = [
        Row(ids=np.array(prompt), n_prompt=len(prompt), limit=limit)
        for prompt, limit in zip(prompts, limits, strict=True)
    ]
    decoder = decode.Decoder(network, batch, rows, sampler=GREEDY, stop_ids=stops, budget=budget)
    while decoder.running or decoder.waiting:
        decoder.step()
        each_pass(decoder)
    return rows


def tokens_run(network):
    counts = []
    network.get_input_embeddings().register_forward_hook(
        lambda _, args, __: counts.append(args[0].numel())
    )
    return counts


@pytest.mark.parametrize("seed", range(8))
def test_rows_that_share_any_prefix_write_and_keep_what_they_would_alone(device, seed, monkeypatch):
    monkeypatch.setattr(decode, "forward_budget", lambda device: [12, 40, 400][seed % 3])
    rng, prompts = np.random.default_rng(seed), [[7]]
    for _ in range(9):  # a random tree, with repeats and with prompts that end inside others
        stem = prompts[rng.integers(len(prompts))]
        tail = rng.integers(14, 300, rng.choice([0, 1, 30])).tolist()
        prompts.append(stem[: rng.integers(1, len(stem) + 2)] + tail)
    network = tiny.make_network(["llama", "gemma2"][seed % 2]).to(device)
    batch = PagedBatch(network, [0, 2, 3]) if seed < 6 else PaddedBatch(network)
    limits = rng.integers(1, 20, len(prompts)).tolist()
    rows = decoded(network, batch, prompts, limits, [90, 10**6][seed // 2 % 2], STOPS)
    for prompt, row in zip(prompts, rows, strict=True):
        ids = torch.tensor([prompt], device=device)
        options = {"max_new_tokens": row.limit, "do_sample": False, "eos_token_id": STOPS}
        ids = network.generate(ids, attention_mask=torch.ones_like(ids), **options)
        assert row.has_stopped == (ids[0, -1].item() in STOPS)
        read = ids[:, :-1] if row.has_stopped else ids
        assert row.ids.tolist() == read[0].tolist()
        expected = network(read, output_hidden_states=True).hidden_states
        assert list(row.activations) == list(batch.layers)
        for layer, found in row.activations.items():
            torch.testing.assert_close(found, expected[layer][0], atol=1e-3, rtol=0)


def test_samples_of_a_question_read_its_prompt_once():
    network, prompts = tiny.make_network(), [list(range(2, 302)), list(range(50, 330))]
    counts = tokens_run(network)
    decoded(network, PagedBatch(network), [p for p in prompts for _ in range(8)], [1] * 16)
    assert sum(counts) == 580 + 14  # each further sample runs its last token


def test_a_trace_is_read_once_for_all_its_prefixes_even_if_only_one_fits():
    network, trace = tiny.make_network(), list(range(20, 320))
    counts = tokens_run(network)
    prompts = [[*trace[:end], 15, 16] for end in range(300, 0, -30)]
    decoded(network, PagedBatch(network), prompts, [1] * 10, budget=310)
    assert sum(counts) == 300 + 2 * 10


def test_a_finished_rows_place_goes_to_the_next(monkeypatch):
    monkeypatch.setattr(decode, "most_rows", lambda device: 4)
    network = tiny.make_network()
    counts = tokens_run(network)
    decoded(network, PagedBatch(network), [[n] for n in range(20, 36)], [30, *[6] * 15])
    assert len(counts) <= 30  # batches of four would take 48 passes


def test_keys_and_values_grow_with_the_text_and_stay_within_the_budget(monkeypatch):
    monkeypatch.setattr(decode, "USUAL_TOKENS", 5)  # so that rows outgrow their room
    network, pages, n_rows = tiny.make_network(), [], []
    batch = PagedBatch(network)

    def record(decoder):
        pages.append(len(batch.cache.planes["keys", 0]))
        n_rows.append(len(decoder.running))
        assert sum(row.n_read for row in decoder.running) <= 150 + 12  # and a pass's tokens

    decoded(network, batch, [[n] for n in range(20, 30)], [40] * 10, 150, each_pass=record)
    assert pages[0] < max(pages) / 2
    assert max(pages) <= 1.25 * (150 / 5 + 10) + 1
    assert n_rows[0] == 10 > n_rows[30]


@pytest.mark.parametrize(
    "options", [{"layers": [2]}, {"repetition_penalty": 1.3}, {"steering": VECTOR}]
)
def test_rows_that_outgrow_the_budget_go_on_as_if_they_had_not(device, options, monkeypatch):
    monkeypatch.setattr(decode, "USUAL_TOKENS", 1)
    network, finished = tiny.make_network().to(device), []
    network.generation_config.eos_token_id = [1, 2, 3]
    counts = tokens_run(network)
    expected = generate_all(network, SAMPLED, **options)
    n_tokens = sum(counts)
    found = generate_all(
        network, SAMPLED, batch_tokens=300, advance=lambda *told: finished.append(told), **options
    )
    assert sum(counts) > 2 * n_tokens + 20  # some were read again
    assert (found, sum(n for n, _ in finished)) == (expected, len(REQUESTS))
    done, total = finished[-1][1]
    assert done == total > sum(len(each.token_ids) for each in found)
    if "layers" in options:
        for one, other in zip(found, expected, strict=True):
            torch.testing.assert_close(one.captured, other.captured, atol=1e-3, rtol=0)


def test_rows_with_different_vectors_share_a_batch(device):
    network = tiny.make_network().to(device)
    vectors = [None, VECTOR, SteeringVector(1, -VECTOR.vector)]
    requests = [replace(REQUESTS[1], steering=vector) for vector in vectors]
    found = generate_all(network, SAMPLED, requests, layers=[3])
    assert found == [generate_all(network, SAMPLED, REQUESTS[1:2], steering=v)[0] for v in vectors]
    assert len({each.text for each in found}) == 3
    assert [each.captured is None for each in found] == [False, True, True]


@pytest.mark.parametrize("penalty", [1.0, 0.5])
def test_drafts_save_passes_and_change_no_token(device, penalty, monkeypatch):
    network = tiny.make_network().to(device)
    with torch.no_grad():
        network.lm_head.weight[30:] = 0  # so few tokens are likely that the text repeats itself
        network.lm_head.weight[:27] = 0
    settings, counts = Generation(max_new_tokens=80, temperature=0.3, top_k=2), tokens_run(network)
    network.generation_config.eos_token_id = None
    found = generate_all(network, settings, REQUESTS[:2], repetition_penalty=penalty)
    n_passes, n_tokens = len(counts), sum(counts)
    monkeypatch.setattr(decode, "spare_tokens", lambda device, n_rows: 0)
    assert generate_all(network, settings, REQUESTS[:2], repetition_penalty=penalty) == found
    assert n_passes < len(counts) - n_passes
    assert n_tokens > sum(counts) - n_tokens  # some drafts were wrong


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([1, 2, 3, 4, 5, 1, 2, 3], [4]),
        ([0, 1, 2, 3, 4, 5, 1, 2, 3, 9, 0, 1, 2, 3], [4, 5]),
        ([1, 2, 3, 9, 2, 3], []),
        ([7], []),
    ],
)
def test_a_draft_follows_the_longest_match(ids, expected):
    assert draft(np.array(ids), 5).tolist() == expected


def test_a_row_ends_once_its_text_is_enough():
    network = tiny.make_network()
    (whole,) = generate_all(network, SAMPLED, REQUESTS[:1])
    (found,) = generate_all(network, SAMPLED, [replace(REQUESTS[0], until=lambda t: len(t) > 9)])
    assert whole.text.startswith(found.text)
    assert len(tiny.tokenizer().decode(found.token_ids[:-1])) <= 9 < len(found.text)


def test_a_reply_goes_on_from_what_was_written_of_it(monkeypatch):
    monkeypatch.setattr(generate, "SECONDS_AT_RISK", 0)
    monkeypatch.setattr(generate, "WORTH_KEEPING", 20)
    network, request = tiny.make_network(), Request("add", 3, start="First", steering=VECTOR)
    *parts, last = (b[0] for b in generate.generate(network, tiny.tokenizer(), [request], SAMPLED))
    assert [type(part) for part in parts] == [Unfinished] * 2
    counts = tokens_run(network)
    assert generate_all(network, SAMPLED, [replace(request, written=parts[1].written)]) == [last]
    assert len(counts) <= 20


@pytest.mark.parametrize("room", [200, 10])
def test_running_out_of_memory_shrinks_the_batch_until_nothing_is_left_to_shrink(room, monkeypatch):
    network, run = tiny.make_network(), PagedBatch.run
    expected = generate_all(network, SAMPLED)

    def in_little_memory(batch, feeds):
        logits = run(batch, feeds)
        if batch.cache.n_pages * 5 > room:
            raise torch.OutOfMemoryError
        return logits

    monkeypatch.setattr(PagedBatch, "run", in_little_memory)
    if room == 10:
        with pytest.raises(CotstatesError, match="Out of memory on a single trace"):
            generate_all(network, SAMPLED)
    else:
        assert generate_all(network, SAMPLED) == expected


def test_attention_keeps_all_its_tensors_on_the_models_device():
    """The meta device refuses a tensor of the CPU, as a GPU does."""
    cache, spans = kv_cache.PagedCache(), [("a", 6, 8), ("b", 3, 4), ("c", 4, 20), ("d", 0, 3)]
    paged = paged_attention.Pass(cache, [paged_attention.Span(*span) for span in spans], 2)
    query, key = (torch.empty(22, n, 8, device="meta", dtype=torch.bfloat16) for n in (4, 2))
    for scoring in [(None, None, None), (6, 2.0, query[0, :, 0])]:
        mixed = paged.attend(query, key, key, paged_attention.Scoring(*scoring))
        assert (mixed.shape, mixed.dtype, mixed.device) == (query.shape, query.dtype, query.device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("heads", [2, 6, 2 * paged_attention.MOST_SUMS + 2])
def test_rows_that_write_attend_as_float64_does(device, dtype, heads):
    torch.manual_seed(0)
    cache, lengths, plain = (
        kv_cache.PagedCache(),
        [700, 2, 65],
        paged_attention.Scoring(None, None, None),
    )
    query = (torch.randn(sum(lengths), heads, 32, device=device) / 4).to(dtype)
    key, value = torch.randn(2, sum(lengths), 2, 32, device=device).to(dtype)
    is_last = torch.zeros(sum(lengths), dtype=torch.bool)
    is_last[np.cumsum(lengths) - 1] = True
    read = [paged_attention.Span(row, 0, n - 1) for row, n in enumerate(lengths)]
    paged_attention.Pass(cache, read, 0).attend(*(x[~is_last] for x in (query, key, value)), plain)
    last = [paged_attention.Span(row, n - 1, n) for row, n in enumerate(lengths)]
    found = paged_attention.Pass(cache, last, 3).attend(
        *(x[is_last] for x in (query, key, value)), plain
    )
    rows = (x.double().split(lengths) for x in (query, key, value))
    for own, queries, keys, values in zip(found, *rows, strict=True):
        weights = torch.einsum("kgw,nkw->kgn", queries[-1].view(2, -1, 32), keys).softmax(-1)
        expected = torch.einsum("kgn,nkw->kgw", weights, values).flatten(0, 1)
        assert (own - expected).norm() < max(1e-5, 4 * torch.finfo(dtype).eps) * expected.norm()
