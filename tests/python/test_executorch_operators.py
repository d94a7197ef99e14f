"""ExecuTorch's own operators, and the quantised ones, against their definitions in PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F

import pumice
from support import assert_matches, check

X_SCALE, X_ZERO, Y_SCALE, Y_ZERO = 0.03, -7, 0.11, 5
quantised = torch.ops.quantized_decomposed
vulkan = torch.ops.et_vk


@pytest.fixture(scope="module", autouse=True)
def _register_operators():
    import executorch.backends.vulkan.custom_ops_lib
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401


class Layer(torch.nn.Module):
    """Makes constants of the tensors that `function` takes after its input."""

    def __init__(self, function, *constants):
        super().__init__()
        self.function = function
        for number, constant in enumerate(constants):
            self.register_buffer(f"constant{number}", constant)

    def forward(self, x):
        return self.function(x, *self.buffers())


def integers(*sizes, bits=8):
    return torch.randint(1 - 2 ** (bits - 1), 2 ** (bits - 1), sizes, dtype=torch.int8)


def scales(*sizes):
    return torch.rand(sizes) * 0.002 + 0.001


def padded(tensor):
    """The exporter pads the last dimension to a multiple of 4. What it pads with must not matter."""
    return F.pad(tensor, (0, -tensor.shape[-1] % 4), value=1)


def packed(weight, high_first=False):
    even, odd = ((half + 8).to(torch.uint8) for half in (weight[:, ::2], weight[:, 1::2]))
    return even << 4 | odd if high_first else odd << 4 | even


def dequantise(x):
    return (x.float() - X_ZERO) * X_SCALE


def quantise(y):
    return quantised.quantize_per_tensor(y, Y_SCALE, Y_ZERO, -128, 127, torch.int8)


def assert_within_one_step(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    difference = (actual.int() - expected.int()).abs()
    assert difference.max() <= 1
    assert difference.float().mean() < 0.01
    assert expected.unique().numel() > 5


@pytest.mark.parametrize("rows", [1, 7, 256])
def test_linears_with_quantised_weights(rows, each_tier):
    outputs, depth, group = (128, 128, 32) if rows == 256 else (13, 40, 8)
    small, large, bias = integers(outputs, depth, bits=4), integers(outputs, depth), torch.randn(outputs)
    by_group, by_row = scales(outputs, depth // group) * 50, scales(outputs) * 9

    def apply(x, nibbles, swapped, large, by_group, by_row, bias):
        row_scale, row_zero = torch.ops.torchao.choose_qparams_affine(x, "ASYMMETRIC", [1, depth], torch.int8)
        return (
            vulkan.linear_q4gsw(x, nibbles, by_group, group, bias),
            vulkan.linear_dq8ca_q4gsw(x, row_scale, row_zero, nibbles, by_group, by_group, group),
            vulkan.linear_qcs4w(x, swapped, by_row),
            torch.ops.aten._weight_int8pack_mm(x, large, by_row),
        )

    x = torch.randn(rows, depth)
    layer = Layer(apply, packed(small), packed(small, True), large, by_group.T.contiguous(), by_row, bias)
    grouped = F.linear(x, small * by_group.repeat_interleave(group, 1))
    expected = (
        grouped + bias,
        grouped,
        F.linear(x, small * by_row[:, None]),
        F.linear(x, large * by_row[:, None]),
    )
    assert_matches(pumice.compile(layer, x, device=each_tier)(x), expected)


def declared(name, arguments):
    """An operator that only ExecuTorch's runtime knows gets a schema from its arguments."""
    if not hasattr(vulkan, name):
        types = {torch.Tensor: "Tensor", float: "float", int: "int", bool: "bool", str: "str", list: "int[]"}
        parameters = ", ".join(f"{types[type(argument)]} a{i}" for i, argument in enumerate(arguments))
        torch.library.define(f"et_vk::{name}", f"({parameters}) -> Tensor")
    return getattr(vulkan, name).default


def call_as_a_file_would(operator, x, arguments, like, device):
    """Runs an operator without its Python definition, which would refuse padded arguments."""
    constants = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    program = torch.export.export(
        Layer(lambda x, *_: x.new_zeros(like.shape, dtype=like.dtype), *constants), (x,)
    )
    *buffers, first = program.graph.find_nodes(op="placeholder")
    (result,) = program.graph.output_node().args[0]
    given = iter(buffers)
    result.target, result.kwargs = (
        (declared(operator, (x, *arguments)) if isinstance(operator, str) else operator),
        {},
    )
    result.args = (first, *(next(given) if isinstance(each, torch.Tensor) else each for each in arguments))
    return pumice.compile(program, device=device)(x)


@pytest.mark.parametrize("rows", [1, 7, 256])
def test_a_static_int8_linear(rows, each_tier):
    x, weight, scale, bias = integers(rows, 44), integers(37, 44), scales(37), torch.randn(37)
    expected = quantise(F.linear(dequantise(x), weight * scale[:, None], bias).relu())
    sums = padded(weight.sum(1, dtype=torch.int32))
    arguments = (X_SCALE, X_ZERO, weight, sums, padded(scale), Y_SCALE, Y_ZERO, padded(bias), "relu")
    operator = "q8ta_linear_gemv" if rows == 1 else "q8ta_linear"
    assert_within_one_step(call_as_a_file_would(operator, x, arguments, expected, each_tier), expected)


# Input channels, output channels, kernel, stride, padding, dilation, groups.
CONVOLUTIONS = {
    "general": ("q8ta_conv2d", 5, 7, (3, 2), 2, 1, 1, 1),
    "grouped": ("q8ta_conv2d", 6, 10, (3, 3), 1, 2, 2, 2),
    "pointwise": ("q8ta_conv2d_pw", 21, 13, (1, 1), 1, 0, 1, 1),
    "depthwise": ("q8ta_conv2d_dw", 12, 12, (3, 3), 2, 1, 1, 12),
    "transposed": ("q8ta_conv2d_transposed", 6, 5, (3, 3), 2, 1, 1, 1),
    "grouped transposed": ("q8ta_conv2d_transposed", 6, 10, (2, 3), 2, 0, 1, 2),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_static_int8_convolution(name, each_tier):
    operator, inputs, outputs, kernel, stride, padding, dilation, groups = CONVOLUTIONS[name]
    x, weight = integers(2, inputs, 9, 11), integers(outputs, inputs // groups, *kernel)
    scale, bias = scales(outputs), torch.randn(outputs)
    real = weight * scale.view(-1, 1, 1, 1)
    geometry = [kernel, [stride] * 2, [padding] * 2, [dilation] * 2, groups]
    if "transposed" in name:
        swapped = real.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        expected = quantise(F.conv_transpose2d(dequantise(x), swapped, bias, stride, padding, 1, groups))
        geometry.insert(3, [1, 1])
    else:
        expected = quantise(F.conv2d(dequantise(x), real, bias, stride, padding, dilation, groups))
    stored = (
        weight[:, 0].permute(1, 2, 0)
        if name == "depthwise"
        else padded(weight.permute(0, 2, 3, 1).flatten(1))
    )
    sums = padded(weight.sum((1, 2, 3), dtype=torch.int32))
    arguments = (
        X_SCALE,
        X_ZERO,
        stored.contiguous(),
        sums,
        padded(scale),
        Y_SCALE,
        Y_ZERO,
        padded(bias),
        *geometry,
        "none",
    )
    actual = call_as_a_file_would(operator, x, arguments, expected, each_tier)
    assert_within_one_step(actual, expected)


def test_static_int8_maps(each_tier):
    def apply(a, b):
        return (
            vulkan.q8ta_add(a, b, X_SCALE, X_ZERO, 0.02, 3, Y_SCALE, Y_ZERO, 1.5),
            vulkan.q8ta_relu(a, X_SCALE, X_ZERO, Y_SCALE, Y_ZERO),
            vulkan.q8ta_pixel_shuffle(a, X_SCALE, X_ZERO, 1 / Y_SCALE, Y_ZERO, 2),
        )

    inputs = integers(1, 8, 5, 7), integers(1, 8, 5, 7)
    for actual, expected in zip(
        pumice.compile(apply, inputs, device=each_tier)(*inputs), apply(*inputs), strict=True
    ):
        assert_within_one_step(actual, expected)


def test_the_quantised_sum_of_the_portable_library(each_tier):
    a, b, limits = integers(3, 5, 7), integers(3, 5, 7), (-128, 127)
    arguments = (X_SCALE, X_ZERO, *limits, b, 0.02, 3, *limits, Y_SCALE, Y_ZERO, *limits)
    expected = quantise(dequantise(a) + (b.float() - 3) * 0.02)
    assert_within_one_step(
        call_as_a_file_would(quantised.add.default, a, arguments, expected, each_tier), expected
    )


@pytest.mark.parametrize("rows", [1, 7, 256])
def test_the_mixed_products_of_the_portable_library(rows, each_tier):
    x, weight, by_row, by_group = torch.randn(rows, 40), integers(13, 40), scales(13), scales(13, 5)
    by_depth = scales(40)
    cases = [
        (quantised.mixed_linear, weight, by_row, F.linear(x, weight * by_row[:, None])),
        (quantised.mixed_linear, weight, by_group, F.linear(x, weight * by_group.repeat_interleave(8, 1))),
        (quantised.mixed_mm, weight.T.contiguous(), by_depth, x @ (weight * by_depth).T),
    ]
    for operator, stored, scale, expected in cases:
        actual = call_as_a_file_would(operator.default, x, (stored, scale, None), expected, each_tier)
        assert_matches(actual, expected)


def test_quantised_embeddings(each_tier):
    def apply(ids, nibbles, large, scale):
        return (
            vulkan.embedding_q4gsw(nibbles, scale, 8, ids),
            vulkan.embedding_q4gsw(nibbles, scale, 8, ids, True),
            quantised.embedding_4bit(nibbles, scale, None, -8, 7, ids),
            quantised.embedding_2bit(nibbles, scale, None, -2, 1, ids),
            quantised.embedding_byte(large, scale, scale * 1000, -128, 127, ids),
        )

    layer = Layer(apply, packed(integers(11, 24, bits=4)), integers(11, 24), scales(11, 3))
    check(layer, torch.tensor([[10, 0, 3]]), device=each_tier)


def test_quantising_and_choosing_parameters(each_tier):
    def apply(x, scale, zero):
        limits = (-100, 127, torch.int8)
        results = [quantised.quantize_per_tensor(x, 0.5, 3, 0, 255, torch.uint8)]
        results.append(quantised.dequantize_per_tensor(results[-1], 0.5, 3, 0, 255, torch.uint8))
        results.append(quantised.quantize_per_channel(x, scale, zero, 0, *limits))
        results.append(quantised.dequantize_per_channel(results[-1], scale, zero, 0, *limits))
        results.append(quantised.quantize_per_token(x, scale[:, None], zero[:, None], *limits))
        results.append(
            quantised.dequantize_per_token(results[-1], scale[:, None], zero[:, None], *limits, torch.float32)
        )
        groups = scale[:, None].repeat(1, 3), zero[:, None].repeat(1, 3)
        results.append(quantised.quantize_per_channel_group(x, *groups, *limits, 6))
        results.append(
            quantised.dequantize_per_channel_group(results[-1], *groups, *limits, 6, torch.float32)
        )
        for mapping in ("ASYMMETRIC", "SYMMETRIC"):
            chosen = torch.ops.torchao.choose_qparams_affine(
                x, mapping, [1, 6], torch.int8, -8, 7, None, None, torch.int8
            )
            results += [*chosen, torch.ops.torchao.quantize_affine(x, [1, 6], *chosen, torch.int8, -8, 7)]
            results.append(
                torch.ops.torchao.dequantize_affine(results[-1], [1, 6], *chosen, torch.int8, -8, 7)
            )
        if each_tier.has_float64:
            results += quantised.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
            results.append(quantised.choose_qparams_per_token(x, torch.int8)[0].float())
            results += quantised.choose_qparams_per_token_asymmetric(x, torch.int8)
        return results

    # Quarters meet the ties, and the outliers saturate.
    x = torch.cat([torch.randn(5, 6), torch.randint(-400, 400, (5, 12)) / 4], 1)
    check(
        Layer(apply, torch.tensor([0.5, 0.25, 1, 0.5, 2]), torch.tensor([1, -3, 0, 2, 7])),
        x,
        device=each_tier,
    )


def test_choosing_parameters_for_each_row(each_tier):
    """Only ExecuTorch's runtime knows this name, for what torchao does with blocks of one row."""
    if not hasattr(torch.ops.etvk, "choose_qparams_per_row"):
        torch.library.define("etvk::choose_qparams_per_row", "(Tensor x, int? a, int? b) -> (Tensor, Tensor)")

    def choose(x):
        return torch.ops.torchao.choose_qparams_affine(
            x, "ASYMMETRIC", [1, 37], torch.int8, -128, 127, None, None, torch.int8
        )

    x = torch.randn(7, 37)
    program = torch.export.export(Layer(choose), (x,))
    (call,) = program.graph.find_nodes(
        op="call_function", target=torch.ops.torchao.choose_qparams_affine.default
    )
    call.target, call.args = torch.ops.etvk.choose_qparams_per_row.default, (call.args[0], -128, 127)
    assert_matches(pumice.compile(program, device=each_tier)(x), choose(x))


def test_float_operators_of_the_delegate(each_tier):
    def apply(q, k, cos, sin):
        return (
            *vulkan.apply_rotary_emb(q, k, cos[:5, :4], sin[:5, :4]),
            *vulkan.apply_rotary_emb_hf(q, k, cos, sin, 3),
            *vulkan.apply_rotary_emb_hf(q, k, cos[:, :4], sin[:, :4], 0),
            vulkan.apply_rotary_emb_interleaved(q[0], cos[:3]),
            vulkan.rms_norm(q, cos[0], 1e-5),
            vulkan.sdpa(q, q, -q, cos[:3, :3], 0.2),
            vulkan.grid_priors(q, 4, 0.5),
            vulkan.conv_with_clamp(q, cos.view(4, 5, 2, 2), None, [1], [1], [1], False, [0], 1, -1, 2.5),
        )

    check(
        apply,
        torch.randn(1, 5, 3, 8),
        torch.randn(1, 5, 1, 8),
        torch.randn(10, 8),
        torch.randn(10, 8),
        device=each_tier,
    )


def test_the_cache_operators_of_language_models(tmp_path, tiers):
    import executorch.extension.llm.custom_ops.custom_ops  # noqa: F401

    from exporting import save, trace

    llama = torch.ops.llama

    def apply(q, k, v, keys, values, mask, small_q, small_cache, scale, zero):
        results = [llama.sdpa_with_kv_cache(q, k, v, keys, values, 4, 3, None, 0.0, True)]
        llama.update_cache(v, keys, 6)
        llama.update_cache_with_indices(k, values, 0, torch.tensor([[8, 0, 3]]))
        results.append(llama.custom_sdpa(q, keys, values, 0, mask, 0.0, False, 0.3))
        parameters = (zero[:, :3].contiguous(), scale[:, :3].contiguous(), zero, scale, zero, scale)
        results.append(
            llama.custom_quantized_sdpa(
                small_q, small_cache, small_cache, 2, None, 0.0, True, None, *parameters
            )
        )
        return (*results, keys + values)

    steps = [torch.randn(1, 3, heads, 8) for heads in (6, 2, 2)]
    caches = [torch.randn(1, 9, 2, 8) for _ in range(2)]
    quantised_inputs = (
        integers(1, 3, 2, 8),
        integers(1, 9, 2, 8),
        scales(1, 9, 2, 1) * 9,
        integers(1, 9, 2, 1, bits=4),
    )
    inputs = (*steps, *caches, torch.randn(3, 9), *quantised_inputs)
    path = save(tmp_path, "portable", trace(apply, inputs))
    for device in tiers.values():
        actual = pumice.load(path, device=device)(*copy.deepcopy(inputs))
        assert_matches(actual, apply(*copy.deepcopy(inputs)))


def test_the_names_of_earlier_releases(device):
    image, filters, scale, bias = torch.randn(1, 4, 5, 6), integers(4, 4, 3, 3), scales(4) * 9, torch.randn(4)
    real = filters * scale.view(4, 1, 1, 1)
    stored, sums = filters.permute(0, 2, 3, 1).flatten(1), filters.sum((1, 2, 3), dtype=torch.int32)
    geometry = ([3, 3], [1, 1], [1, 1], [1, 1], 1)
    small = quantised.quantize_per_tensor(image, X_SCALE, X_ZERO, -128, 127, torch.int8)
    convolved = F.conv2d(dequantise(small), real, bias, padding=1)
    static = (X_SCALE, X_ZERO, stored, sums, scale)
    rows, signal, taps = image.view(-1)[:108].view(3, 36), image[0, :, 0][None], torch.randn(4, 1, 3)
    rounded_rows = dequantise(small).view(-1)[:108].view(3, 36)
    weight = stored * scale[:, None]
    cases = [
        ("linear_q8csw", rows, (stored, scale, bias), F.linear(rows, weight, bias)),
        ("linear_q8ta_q8csw", rows, (*static, bias), F.linear(rounded_rows, weight, bias)),
        ("conv2d_q8csw", image, (stored, scale, bias, *geometry), F.conv2d(image, real, bias, padding=1)),
        ("conv2d_q8ta_q8csw", image, (*static, bias, *geometry), convolved),
        ("conv2d_q8ta_q8csw_q8to", small, (*static, Y_SCALE, Y_ZERO, bias, *geometry), quantise(convolved)),
        ("binary_sub_with_clamp", image, (image.flip(1), -1, 0.5), (image - image.flip(1)).clamp(-1, 0.5)),
        (
            "conv1d_dw",
            signal,
            (taps, bias, [1], [1], [1], 4, 0, 2.0),
            F.conv1d(signal, taps, bias, 1, 1, 1, 4).clamp(0, 2),
        ),
    ]
    for name, x, arguments, expected in cases:
        compare = assert_matches if expected.is_floating_point() else assert_within_one_step
        compare(call_as_a_file_would(name, x.contiguous(), arguments, expected, device), expected)
