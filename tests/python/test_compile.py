import itertools

import pytest
import torch
from torch import nn

import pumice
from support import assert_matches, check

AUTO = torch.export.Dim.AUTO


@torch.library.custom_op("tests::mystery", mutates_args=())
def mystery(x: torch.Tensor) -> torch.Tensor:
    return x + 1


mystery.register_fake(torch.empty_like)


class RunningSum(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        return self.total.add_(x) * 2


def small_network():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5)
    ).eval()


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_a_network_matches_pytorch(each_tier, precision):
    check(small_network(), torch.randn(2, 3, 6, 6), device=each_tier, precision=precision)


def test_a_steady_run_records_and_allocates_nothing():
    x = torch.randn(2, 3, 6, 6)
    model = check(small_network(), x)
    before = model.stats
    model(x)
    after = model.stats
    assert (after.recordings, after.allocations, after.plans) == (before.recordings, before.allocations, 1)
    assert (after.runs, after.waits) == (before.runs + 1, before.waits + 1)
    assert len(model.profile(x)) == after.dispatches > 0


def test_planned_memory_is_close_to_what_is_alive_at_once():
    widths = [24, 96, 8, 160, 40, 72, 16]
    layers = [nn.Conv2d(inputs, outputs, 3, padding=1) for inputs, outputs in itertools.pairwise(widths)]
    stats = pumice.compile(nn.Sequential(*layers), torch.randn(1, 24, 16, 16)).stats
    assert (160 + 40) * 16 * 16 * 4 <= stats.live_bytes <= stats.activation_bytes <= 1.25 * stats.live_bytes


def test_weights_in_another_memory_order_are_right():
    check(small_network().to(memory_format=torch.channels_last), torch.randn(2, 3, 6, 6))


def test_the_model_keeps_the_weights_that_it_was_given():
    layer, x = nn.Linear(4, 4), torch.randn(5, 4)
    model, expected = pumice.compile(layer, x, ({0: AUTO},)), layer(x)
    nn.init.zeros_(layer.weight)
    assert_matches(model(x), expected)


def test_an_exported_program_compiles():
    network, x = small_network(), torch.randn(2, 3, 6, 6)
    assert_matches(pumice.compile(torch.export.export(network, (x,)))(x), network(x))


def test_attention_linear_and_norms_stay_whole():
    class Block(nn.Sequential):
        def forward(self, x):
            x = super().forward(x).relu_()  # The change in place makes PyTorch rewrite the graph.
            return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    model = check(Block(nn.LayerNorm(8), nn.Linear(8, 8), nn.RMSNorm(8)), torch.randn(1, 2, 5, 8))
    whole = {
        f"aten.{name}.default"
        for name in ("layer_norm", "linear", "rms_norm", "scaled_dot_product_attention")
    }
    assert whole <= model.method().info.operators.keys()


def test_pytorch_decomposes_what_the_table_lacks():
    assert not pumice.supports_operator("aten.triplet_margin_loss.default")
    check(nn.functional.triplet_margin_loss, *torch.randn(3, 4, 5).unbind(), 1.0)


def test_a_refusal_lists_everything_that_is_missing():
    with pytest.raises(pumice.UnsupportedError, match=r"aten\.rand.*tests\.mystery\.default"):
        pumice.compile(lambda x: mystery(x) + torch.rand(3), torch.randn(3))


def test_a_refusal_of_dropout_says_what_to_do():
    with pytest.raises(pumice.UnsupportedError, match=r"call eval\(\)"):
        pumice.compile(nn.Dropout(), torch.randn(3))


def test_dynamic_sizes_grow_and_shrink():
    layer = nn.Linear(4, 3)
    model = pumice.compile(layer, torch.randn(2, 4), ({0: AUTO},))
    for rows in (2, 1, 70, 5):
        x = torch.randn(rows, 4)
        assert_matches(model(x), layer(x))


def test_a_branch_on_a_dynamic_size_is_checked():
    model = pumice.compile(lambda x: x + 1 if x.shape[0] % 2 == 0 else x - 1, torch.zeros(4), ({0: AUTO},))
    assert model(torch.zeros(6)).tolist() == [1] * 6
    with pytest.raises(pumice.InvalidArgumentError, match="traced for sizes where"):
        model(torch.zeros(5))


def test_a_changed_buffer_is_state():
    module, ones = RunningSum(), torch.ones(3)
    model = pumice.compile(module, ones)
    assert [model(ones)[0], model(ones)[0]] == [4, 6]
    assert model.new_instance()(ones)[0] == 4
    assert model(ones)[0] == 8
    model.reset_state()
    assert model(ones)[0] == 4
    assert module.total.tolist() == [1, 1, 1]


def test_an_index_out_of_range_is_an_index_error():
    model = pumice.compile(nn.Embedding(10, 4), torch.tensor([1, 2]))
    with pytest.raises(IndexError):
        model(torch.tensor([1, 10]))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"precision": "half"}, "precision must be"), ({"device": "no such device"}, "no such device")],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(pumice.Error, match=message):
        pumice.compile(torch.relu, torch.zeros(2), **options)
