import pytest
import torch
from torch import nn
from torchao import quantization as ao

import pumice
from quantisation import static_int8
from support import check

FOUR_BITS = ao.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=ao.PerGroup(32))
CONFIGS = {
    "int4 weights": FOUR_BITS,
    "int8 weights": ao.Int8WeightOnlyConfig(),
    "int8 activations, int8 weights": ao.Int8DynamicActivationInt8WeightConfig(),
    "int8 activations, int4 weights": ao.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=ao.PerGroup(32)
    ),
}


def quantised_linear(inputs, outputs, config):
    module = nn.Sequential(nn.Linear(inputs, outputs)).eval()
    ao.quantize_(module, config)
    return module


@pytest.mark.parametrize("name", CONFIGS)
def test_a_quantised_linear_matches_pytorch(name):
    check(quantised_linear(64, 40, CONFIGS[name]), torch.randn(7, 64))


def test_four_bit_weights_stay_packed():
    model = check(quantised_linear(512, 512, FOUR_BITS), torch.randn(1, 512))
    assert model.stats.weight_bytes < 0.75 * 512 * 512


def test_static_int8_is_within_one_step_of_pytorch():
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8)).eval()
    x = torch.randn(1, 3, 9, 9)
    quantised = static_int8(network, x)
    step = quantised.graph.output_node().all_input_nodes[0].args[1]
    assert (pumice.compile(quantised, x)(x) - quantised(x)).abs().max() <= step * 1.001
