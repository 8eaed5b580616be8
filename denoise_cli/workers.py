"""This process's place among those that `torchrun` started. Alone, it is worker 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

PATIENCE = timedelta(days=7)
"""A worker that has finished its share of a batch may wait long for the others."""


@dataclass(frozen=True)
class Workers:
    rank: int = 0
    count: int = 1

    def gather[T](self, value: T) -> list[T]:
        """Every worker's value, in order of rank. Each waits here for the others."""
        values = [value] * self.count
        if self.count > 1:
            from torch.distributed import all_gather_object

            all_gather_object(values, value)
        return values


@contextmanager
def joined_workers() -> Iterator[Workers]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
        yield Workers()
        return
    import torch
    import torch.distributed as dist

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)
    try:
        yield Workers(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
