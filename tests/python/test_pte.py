import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim

import pumice
from exporting import check_file, lower, save, save_pte, trace
from support import FP16, assert_matches

BOTH = pytest.mark.parametrize("format", ["portable", "vulkan"])


def small_cnn():
    return nn.Sequential(
        nn.Conv2d(3, 5, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(45, 4)
    ).eval()


class Accumulator(nn.Module):
    def __init__(self, start=0.0):
        super().__init__()
        self.register_buffer("total", torch.full((2, 3), start))

    def forward(self, x):
        before = self.total.view(6) * 2
        self.total.add_(x)
        return before + self.total.view(6)


@BOTH
def test_a_cnn(tmp_path, format):
    check_file(tmp_path, format, small_cnn(), (torch.randn(1, 3, 8, 8),))


def test_delegates_and_the_kernels_between_them_are_one_graph(tmp_path):
    def function(x):
        return (x.sin().cumsum(1).view(-1).relu().erf() + 1).view(4, 3).split([1, 3])

    model = check_file(tmp_path, "vulkan", lambda x: tuple(function(x)), (torch.randn(3, 4),))
    assert model.stats.waits == 1


@BOTH
def test_channels_last_inputs_and_weights(tmp_path, format):
    layer = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 5)
    check_file(tmp_path, format, layer, (x.to(memory_format=torch.channels_last),), (x,))


@BOTH
def test_bounded_dynamic_shapes(tmp_path, format):
    class Net(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y.view(x.shape[0] * 2, 3).mean(0), y[: x.shape[0] - 1]

    calls = [(torch.randn(rows, 16),) for rows in (8, 3, 5, 8)]
    model = check_file(tmp_path, format, Net(16, 6), *calls, dynamic_shapes=({0: Dim("rows", min=3, max=8)},))
    for shape, message in [
        ((4, 15), "input 0.*dimension 1 must be 16"),
        ((16, 8), "input 0.*dimension 0 must be at most 8"),
    ]:
        with pytest.raises(pumice.InvalidArgumentError, match=message):
            model(torch.randn(shape))
    assert model(*calls[1])[1].shape == (2, 6)


def test_int64_stays_int64_in_a_delegate(tmp_path, device):
    if not device.has_int64:
        pytest.skip("the device has no 64-bit integers")
    check_file(
        tmp_path, "vulkan", lambda x, y: x * y + x, (torch.tensor([2**40 + 3, -5]), torch.tensor([3, 2**35]))
    )


def test_int32_stays_int32_in_a_delegate(tmp_path):
    check_file(
        tmp_path,
        "vulkan",
        lambda x: x + torch.arange(3, dtype=torch.int32),
        (torch.tensor([4, -5, 6]).int(),),
    )


def test_force_fp16_halves_the_weights_and_keeps_the_dtypes(tmp_path):
    layer, x = nn.Linear(256, 256), torch.randn(2, 256)
    model = pumice.load(save_pte(tmp_path, lower(trace(layer, (x,)), {"force_fp16": True})))
    assert_matches(model(x), layer(x), FP16)
    assert model.stats.weight_bytes < 256 * 256 * 3


def test_an_input_that_the_delegate_ignores(tmp_path):
    check_file(
        tmp_path, "vulkan", lambda x, y: torch.ones_like(x).sum(0) + y, (torch.randn(2, 3), torch.randn(3))
    )


def test_a_delegate_that_returns_one_value_twice(tmp_path):
    def function(x):
        total = x.sum(0)
        return total, total.clone(), x + 1

    check_file(tmp_path, "vulkan", function, (torch.randn(2, 3),))


@BOTH
def test_a_mutable_buffer_is_state(tmp_path, format):
    x = torch.randn(2, 3)
    model = check_file(tmp_path, format, Accumulator(), (x,), (x * 2,), (x,))
    assert_matches(model.new_instance()(x), x.view(6))
    model.reset_state()
    assert_matches(model(x), x.view(6))


def test_a_delegate_that_may_mean_any_of_several_buffers_is_refused(tmp_path):
    class Scaled(Accumulator):
        def forward(self, x):
            return super().forward(x * self.scale)

    module = Scaled()
    module.register_buffer("scale", torch.ones(2, 3))
    with pytest.raises(pumice.UnsupportedError, match="does not say which"):
        pumice.load(save(tmp_path, "vulkan", trace(module, (torch.randn(2, 3),))))


def test_a_buffer_starts_from_its_stored_value(tmp_path):
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    check_file(tmp_path, "portable", Accumulator(1.5), *[(torch.randn(2, 3),)] * 2, config=config)


@BOTH
def test_a_mutated_input_is_written_back(tmp_path, format):
    check_file(tmp_path, format, lambda x, y: x.add_(y) * 2, (torch.randn(4), torch.randn(4)))


def test_numbers_as_inputs_keep_their_exported_values(tmp_path):
    x = torch.randn(4)
    model = check_file(tmp_path, "portable", lambda x, n, scale: x * scale + n, (x, 3, 0.5))
    with pytest.raises(pumice.InvalidArgumentError, match="input 1 is 4, but the model was exported for 3"):
        model(x, 4, 0.5)


def test_methods_share_weights_and_state(tmp_path):
    class Store(nn.Module):
        def __init__(self, layer, writes):
            super().__init__()
            self.layer, self.writes = layer, writes
            self.register_buffer("memory", torch.zeros(2, 64))

        def forward(self, x):
            if self.writes:
                self.memory.copy_(self.layer(x))
                return x + 1
            self.memory.mul_(2)
            return self.layer(x) + self.memory

    layer, x = nn.Linear(64, 64).requires_grad_(False), torch.randn(2, 64)
    programs = {"write": trace(Store(layer, True), (x,)), "read": trace(Store(layer, False), (x,))}
    config = ExecutorchBackendConfig(
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True), emit_mutable_buffer_names=True
    )
    lowered = lower(programs, config=config, constant_methods={"length": 64, "ids": [1, 2], "name": "store"})
    model = pumice.load(save_pte(tmp_path, lowered))
    model.method("write")(x)
    one_copy = model.stats.weight_bytes
    assert_matches(model.method("read")(x), layer(x) * 3)
    assert model.stats.weight_bytes == one_copy
    assert [model.method(name)() for name in ("length", "ids", "name")] == [64, (1, 2), "store"]


def test_weights_in_a_ptd_file(tmp_path):
    layer, x = nn.Linear(4, 3), torch.randn(2, 4)
    lowered = lower(trace(layer, (x,)), config=ExecutorchBackendConfig(external_constants=True))
    lowered.write_tensor_data_to_file(str(tmp_path))
    path, (data,) = save_pte(tmp_path, lowered), tmp_path.glob("*.ptd")
    assert_matches(pumice.load(path, data=data)(x), layer(x))
    for files, message in [
        ([], r"kept in a \.ptd file"),
        ([data, data], "given twice"),
        ([path], r"not a \.ptd file"),
    ]:
        with pytest.raises(pumice.Error, match=message):
            pumice.load(path, data=files)


def test_another_backend_is_refused_by_name(tmp_path):
    program = trace(nn.Linear(4, 3), (torch.randn(2, 4),))
    path = save_pte(
        tmp_path, to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
    )
    with pytest.raises(pumice.UnsupportedError, match=r"XnnpackBackend.*VulkanPartitioner"):
        pumice.load(path)


def test_a_refusal_lists_all_that_is_missing(tmp_path):
    program = trace(
        lambda x: torch.rand(4) + torch.randn(4) + torch.fft.rfft(x).abs().sum(), (torch.randn(4),)
    )
    with pytest.raises(pumice.UnsupportedError, match=r"complex.*_fft_r2c.*aten::rand\..*aten::randn\."):
        pumice.load(save(tmp_path, "portable", program))
