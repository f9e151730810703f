"""The formulas that compare.py draws, for pytest and PyTorch."""

import os
from pathlib import Path

import pytest
import torch

FUNCTIONS = {"min": torch.minimum, "max": torch.maximum, "abs": torch.abs, "floor": torch.floor, "ceil": torch.ceil}


@pytest.mark.parametrize("formula", Path(os.environ["FORMULAS"]).read_text().splitlines())
def test_formula(formula: str) -> None:
    x, y = torch.randint(-7, 8, (2, 1000), dtype=torch.float32)
    got = eval(formula, FUNCTIONS | {"x": x.cuda(), "y": y.cuda()})
    torch.testing.assert_close(got.cpu(), eval(formula, FUNCTIONS | {"x": x, "y": y}), rtol=0, atol=0)
