import pytest
import torch
from torch import nn

from support import FP16, assert_matches


@pytest.fixture(autouse=True)
def _inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU()).eval()


def test_a_module_runs_on_the_device_at_any_batch_size(device):
    module = network()
    compiled = torch.compile(module, backend="pumice")
    for rows in (2, 5, 9):
        x, before = torch.randn(rows, 4), device.usage.submissions
        assert_matches(compiled(x), module(x))
        assert device.usage.submissions > before


def test_changed_weights_are_seen():
    module, other, x = network(), network(), torch.randn(2, 4)
    compiled = torch.compile(module, backend="pumice")
    assert_matches(compiled(x), module(x))
    module[0].weight.mul_(2)
    module[1].running_mean.add_(1)
    assert_matches(compiled(x), module(x))
    assert_matches(torch.compile(other, backend="pumice")(x), other(x))


def test_a_changed_buffer_stays_in_the_module():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(1))

        def forward(self, x):
            return x + self.count.add_(1)

    module = Counter()
    compiled = torch.compile(module, backend="pumice")
    assert [compiled(torch.zeros(1)).item() for _ in range(3)] == [1, 2, 3]
    assert module.count.item() == 3


def test_graph_breaks_gradient_mode_and_options():
    module = network()

    def function(x):
        y = module(x)
        return y * 2 if y.sum() > 0 else y

    x = torch.randn(3, 4)
    with torch.enable_grad():
        actual = torch.compile(function, backend="pumice", options={"precision": "fp16"})(x)
    assert_matches(actual, function(x), FP16)
