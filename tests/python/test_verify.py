from collections import OrderedDict

import torch
from torch import nn

import pumice


def overflowing_network():
    layers = OrderedDict((name, nn.Linear(64, 64, bias=False)) for name in ("first", "large", "last"))
    network = nn.Sequential(layers)
    with torch.no_grad():
        network.first.weight.mul_(100)
        network.large.weight.mul_(20_000)
        network.last.weight.mul_(0.01)
    return network


def test_a_right_model_passes():
    report = pumice.verify(overflowing_network(), torch.randn(32, 64))
    assert report
    assert report.first_divergence is None
    assert [each.module for each in report.operators] == ["first", "large", "last"]


def test_an_overflow_is_found_at_its_operator():
    report = pumice.verify(overflowing_network(), torch.randn(32, 64), "fp16")
    assert not report
    assert (report.first_divergence.operator, report.first_divergence.module) == (
        "aten.linear.default",
        "large",
    )
    assert "in large" in str(report)
