import io
import time

from cotstates.cache.progress import Count, progress_bar
from cotstates.support.heartbeat import Pulse, doing


class Terminal(io.StringIO):
    def isatty(self):
        return True


def beats(stream, seconds):
    """The times at which a silent process writes, on a clock that only pretends to run."""
    pulse, times = Pulse(stream), []
    for second in range(1, seconds):
        before = stream.tell()
        pulse.beat(pulse.started + second + 0.001 * second / seconds)
        times += [second] * (stream.tell() > before)
    return times


def test_the_time_left_follows_the_pace_so_far():
    count = Count(12_000, "tokens", done=3_000, note="3 of 16 traces", started=0)
    assert count.text(30) == "3,000 of 12,000 tokens, 3 of 16 traces, about 0:01:30 left"
    assert Count(10, "tokens", started=0).text(5) == "0 of 10 tokens, 0:00:05 so far"
    assert Count(10, "tokens", done=12, started=0).text(5) == "12 of 12 tokens, 0:00:05 so far"


def test_a_file_gets_the_count_though_the_work_does_not_call(capsys):
    pulse = Pulse(file := io.StringIO())
    with progress_bar("Generating", 800) as advance:
        advance(100, note="1 of 4 traces")
        advance(200, total=1200)
        pulse.beat(time.monotonic() + 9)
    assert file.getvalue().startswith("Generating: 300 of 1,200 tokens, 1 of 4 traces, about ")
    assert capsys.readouterr().out == ""


def test_a_file_hears_within_ten_seconds_at_first_and_is_not_flooded_in_a_day():
    with doing("Reading"):
        times = beats(io.StringIO(), 24 * 3600)
    gaps = {end: end - start for start, end in zip([0, *times], times, strict=False)}
    assert max(gap for end, gap in gaps.items() if end <= 90) < 10
    assert max(gaps.values()) <= 600
    assert len(times) < 200


def test_a_terminal_hears_every_second_on_one_line():
    with doing("Reading"):
        assert beats(screen := Terminal(), 3600) == list(range(1, 3600))
    assert "\n" not in screen.getvalue()
