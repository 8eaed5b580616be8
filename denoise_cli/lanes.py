"""Runs a few jobs side by side, sharing out the CPU threads, so that decoding and encoding overlap the network."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

MOST_LANES = 4
"""Each lane holds a picture and a tile's features, so this bounds the memory."""


def in_lanes[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], ahead: int = 2, on_abort: Callable[[], None] = lambda: None
) -> Generator[Result]:
    """Like `map`, in order. At most `ahead` jobs for each lane are started before their results are taken.

    If the caller stops early, `on_abort` is called before the jobs in hand are waited for.
    """
    threads = torch.get_num_threads()
    lanes = min(MOST_LANES, threads, len(jobs))
    if lanes < 2:
        yield from map(work, jobs)
        return

    def enter_lane() -> None:
        torch.get_num_threads()  # A thread's first use of torch resets its count, so that has to come first.
        torch.set_num_threads(-(-threads // lanes))

    pool = ThreadPoolExecutor(lanes, initializer=enter_lane)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) >= ahead * lanes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
