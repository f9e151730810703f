"""benches/specs/small.kdl for pytest and PyTorch."""

import pytest
import torch


@pytest.mark.parametrize("length", range(1, 1001))
def test_add(length: int) -> None:
    counting = torch.arange(length, dtype=torch.float32)
    total = counting.cuda() + torch.ones(length).cuda()
    torch.testing.assert_close(total.cpu(), counting + 1)
