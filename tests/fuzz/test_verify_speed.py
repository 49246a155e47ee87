"""What `verify` says of speed. Each kernel moves its worker's clock, so no real time is tested."""

import pytest
from conftest import needs_benchmark
from python_support import write

pytest.importorskip("numpy")
pytestmark = needs_benchmark

KERNELS = """
    import functools, itertools, pathlib, random, time

    now = 0.0
    time.perf_counter = lambda: now
    calls = itertools.count()

    def taking(milliseconds, x):
        global now
        now += milliseconds / 1000
        return softmax(x)

    shaped_calls = itertools.count()

    @functools.cache
    def is_first_worker():
        mark = pathlib.Path(__file__).with_name("mark")
        first = not mark.exists()
        mark.touch()
        return first

    @target
    def steady(x):
        return taking(1, x)

    @target
    def slow(x):
        return taking(4, x)

    @target
    def one_percent_slower(x):
        return taking(1.01, x)

    @target
    def jittery(x):
        return taking(random.Random(next(calls)).uniform(0.6, 1.5), x)

    @target
    def sometimes_delayed(x):
        return taking(100 if next(calls) % 8 == 0 else 1, x)

    @target
    def slow_in_one_worker(x):
        # The worker that judges the shape calls it only once.
        is_timed = x.shape == (7, 333) and next(shaped_calls) > 0
        return taking(2 if is_timed and is_first_worker() else 1, x)

    @target
    def crashes_when_timed(x):
        if x.shape == (7, 333) and next(shaped_calls) == 5:
            raise RuntimeError("a rare fault")
        return taking(1, x)

    @target
    def wrong_on_the_timed_shape(x):
        return taking(1, x) * (2 if x.shape == (7, 333) else 1)
"""


@pytest.fixture
def verify(kernfuzz, tmp_path):
    file = write(tmp_path, KERNELS)

    def run(before, after, limit):
        result = kernfuzz(
            *("verify", "--before", f"{file}:{before}", "--after", f"{file}:{after}"),
            *("--seed", 1, "--jobs", 1, "--cases", 4, "--rounds", 20),
            *("--shape", "7x333:fp32", "--max-slowdown", limit),
        )
        assert result.report is not None, result.stderr
        [result.timing] = result.report["speed"]
        return result

    return run


@pytest.mark.parametrize(("limit", "rejects"), [("290%", True), ("4.1x", False)])
def test_a_slowdown_rejects_only_past_the_limit(verify, limit, rejects):
    result = verify("steady", "slow", limit)
    assert result.returncode == int(rejects)
    assert result.report["verdict"] == ("reject" if rejects else "accept")
    assert (result.timing["change"], result.timing["too_slow"]) == ("slower", rejects)


def test_the_times_are_the_kernels_own(verify):
    timing = verify("slow", "steady", "0%").timing
    assert (timing["change"], timing["too_slow"]) == ("faster", False)
    assert (timing["before_seconds"], timing["after_seconds"]) == pytest.approx((0.004, 0.001))
    assert [timing["ratio"], *timing["interval"]] == pytest.approx([0.25] * 3)


@pytest.mark.parametrize(
    ("after", "at_least"),
    [
        ("steady", 1),
        ("one_percent_slower", 1.01),
        ("jittery", 1.1),
        ("sometimes_delayed", 1),
        ("slow_in_one_worker", 2),
    ],
)
def test_noise_is_no_change(verify, after, at_least):
    result = verify("steady", after, "0%")
    assert (result.returncode, result.timing["change"]) == (0, "none")
    assert "no measurable change" in result.stdout
    assert result.timing["interval"][1] > at_least - 1e-4


@pytest.mark.parametrize(
    ("after", "check"), [("crashes_when_timed", "crash"), ("wrong_on_the_timed_shape", "mismatch")]
)
def test_a_failure_on_a_timed_shape_rejects(kernfuzz, tmp_path, after, check):
    file = write(tmp_path, KERNELS)
    sides = ("--before", f"{file}:steady", "--after", f"{file}:{after}")
    result = kernfuzz("verify", *sides, "--shape", "7x333:fp32", "--cases", 4, "--seed", 1)
    assert result.returncode == 1
    assert [finding["check"] for finding in result.report["findings"]] == [check]
