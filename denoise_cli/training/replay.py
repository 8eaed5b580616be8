"""Records a step as a CUDA graph. Python takes longer to launch its many small kernels than a GPU to run them."""

from collections.abc import Callable

import torch
from torch import Tensor

Work = Callable[..., Tensor]
REHEARSALS = 2
"""Libraries choose their kernels and take their memory in the first calls, which cannot be recorded."""


def replayed(work: Work) -> Work:
    """`work` gets the same shapes each time, and never waits for a value. Each result is written over the last."""
    graph, inputs, results = torch.cuda.CUDAGraph(), list[Tensor](), list[Tensor]()

    def record() -> None:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(REHEARSALS):
                work(*inputs)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):  # Others pin memory meanwhile.
            results.append(work(*inputs))

    def replay(*given: Tensor) -> Tensor:
        with torch.cuda.device(given[0].device):
            if not inputs:
                inputs.extend(tensor.clone() for tensor in given)
                record()
            for kept, tensor in zip(inputs, given, strict=True):
                kept.copy_(tensor)
            graph.replay()
        return results[0]

    return replay
