import multiprocessing
import sys
import threading
import time

import pytest

from lmstore.runtime.threads import ordered_map


def test_one_stage_after_another_runs_on_the_same_thread():
    stages = [set(ordered_map(lambda _: threading.current_thread(), "abc", 1)) for _ in range(3)]
    assert stages[0] == stages[1] == stages[2] != {threading.current_thread()}


def test_the_work_may_itself_run_on_threads():
    sums = ordered_map(lambda n: sum(ordered_map(abs, range(-n, 0), 1)), [2, 3, 4], 1)
    assert list(sums) == [3, 6, 10]


def test_no_work_goes_on_once_the_results_are_given_up():
    ended = []
    results = ordered_map(lambda n: time.sleep(0.02 * n) or ended.append(n), range(9), 2)
    next(results)
    results.close()
    so_far = list(ended)
    time.sleep(0.1)
    assert ended == so_far


def exit_with_a_sum():
    sys.exit(sum(ordered_map(abs, [-1, -2, -4], 1)))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_starts_threads_of_its_own():
    assert list(ordered_map(abs, [-1, -2], 1)) == [1, 2]
    child = multiprocessing.get_context("fork").Process(target=exit_with_a_sum, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 7
