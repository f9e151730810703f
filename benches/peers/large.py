"""PyTorch on large buffers. Prints its figures as JSON."""

import json
import statistics
import time
from collections.abc import Callable

import torch


def seconds(work: Callable[[], object], rounds: int = 10) -> float:
    """The median of five samples, after one that warms up."""

    def sample() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(rounds):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / rounds

    return statistics.median([sample() for _ in range(6)][1:])


source = torch.rand(1 << 30, device="cuda")
twin = source.clone()
pinned = torch.empty(1 << 26, pin_memory=True)
figures = {
    "copy": 2 * source.nbytes / seconds(lambda: twin.copy_(source)),
    "link": pinned.nbytes / seconds(lambda: pinned.copy_(source[: 1 << 26])),
    "assert_close": seconds(lambda: torch.testing.assert_close(source, twin), rounds=1),
    "assert_close_memory": torch.cuda.max_memory_allocated() - 2 * source.nbytes,
}
left, right = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.bfloat16)
figures["matmul"] = 2 * 8192**3 / seconds(lambda: left @ right, rounds=16)
print(json.dumps(figures))
