"""ExecuTorch's own runtime, with Pumice as its Vulkan backend."""

import importlib

import pytest
import torch
from executorch.runtime import Runtime
from torch import nn
from torch.export import Dim

import pumice
import pumice.executorch
from exporting import lower, trace
from support import FP16, assert_matches


def load(lowered):
    """Returns a function that runs `forward`. It holds the bytes, which ExecuTorch's method does not."""
    data = lowered.buffer
    program = Runtime.get().load_program(data)
    method = program.load_method("forward")
    return lambda *inputs, held=(data, program): tuple(method.execute(inputs))


def delegates_of(lowered):
    return len(lowered.executorch_program.execution_plan[0].delegates)


@pytest.mark.parametrize(
    ("options", "order"), [({}, torch.contiguous_format), ({"force_fp16": True}, torch.channels_last)]
)
def test_a_cnn(options, order):
    cnn = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU(), nn.MaxPool2d(2)).eval()
    x = torch.randn(1, 3, 8, 8).to(memory_format=order)
    assert_matches(load(lower(trace(cnn, (x,)), options))(x)[0], cnn(x), FP16 if options else None)


def test_a_transformer_in_several_partitions():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.project, self.norm = nn.Embedding(10, 8), nn.Linear(8, 8), nn.LayerNorm(8)

        def forward(self, tokens):
            x = self.embed(tokens)
            scores = (self.project(x) @ x.mT).erf()  # The partitioner leaves erf to the CPU.
            return self.norm(x + scores.softmax(-1) @ x)

    net = Block()
    tokens = torch.tensor([[1, 9, 4, 4, 0]])
    lowered = lower(trace(net, (tokens,)), {})
    method = load(lowered)
    assert delegates_of(lowered) > 1
    with pytest.raises(RuntimeError, match="0x12"):  # InvalidArgument
        method(tokens + 1)
    assert_matches(load(lowered)(tokens)[0], net(tokens))


def test_dynamic_shapes_and_symints():
    def function(x):
        return x.cumsum(0).relu().view(x.shape[0] * 2, 2) + 1, x.argmax(1)

    program = trace(function, (torch.randn(8, 4),), ({0: Dim("rows", max=8)},))
    method = load(lower(program, {"require_dynamic_shapes": True}))
    for rows in (3, 8, 5):
        x = torch.randn(rows, 4)
        assert_matches(method(x), function(x))


def test_a_damaged_delegate_is_an_executorch_error():
    data = lower(trace(torch.relu, (torch.randn(3),)), {}).buffer.replace(b"aten.relu.", b"aten.rule.")
    with pytest.raises(RuntimeError, match=r"0x:?10"):  # NotSupported
        Runtime.get().load_program(data).load_method("forward")


def test_a_backend_that_is_there_already_is_reported():
    with pytest.raises(pumice.UnsupportedError, match="has its own VulkanBackend"):
        importlib.reload(pumice.executorch)
