"""One member of each torchvision classification and segmentation family, with random weights."""

import pytest
import torch
from torch.utils._pytree import tree_map

import pumice
from support import assert_matches

CLASSIFIERS = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3
maxvit_t mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18 resnext50_32x4d
shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t vgg11_bn vit_b_32 wide_resnet50_2"""
SEGMENTERS = "deeplabv3_mobilenet_v3_large fcn_resnet50 lraspp_mobilenet_v3_large"


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS.split() + SEGMENTERS.split())
def test_a_family_matches_pytorch(name):
    import torchvision

    options = {"weights_backbone": None} if name in SEGMENTERS.split() else {}
    network = torchvision.models.get_model(name, weights=None, **options)
    size = 299 if name == "inception_v3" else 224
    # As initialised, some heads are zero and some activations vanish, which would hide any error.
    for module in network.modules():
        if isinstance(module, torch.nn.Linear) and not module.weight.any():
            module.reset_parameters()
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network(torch.randn(2, 3, size, size))
        x = torch.randn(1, 3, size, size)
        actual = pumice.compile(network.eval(), (x,))(x)
        # These networks amplify rounding: in float32, PyTorch's own error comes close to the bound.
        expected = tree_map(torch.Tensor.float, network.double()(x.double()))
    assert_matches(actual, expected)
