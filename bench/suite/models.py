"""The common models: images of 224 x 224, 128 tokens of text, 30 seconds of audio."""

from collections.abc import Callable
from functools import partial

import torch

from bench.suite.case import Case, make_case, random_images


def classifier(name: str, batch: int = 1, size: tuple[int, ...] = (224, 224)) -> Case:
    import torchvision

    return make_case(torchvision.models.get_model(name), random_images(batch, *size))


def text_encoder(**sizes: int) -> Case:
    from transformers import BertConfig, BertModel

    config = BertConfig(**sizes)
    return make_case(
        BertModel(config, add_pooling_layer=False),
        torch.randint(config.vocab_size, (1, 128)),
        (torch.arange(128) < 120).long()[None],
        function=lambda model, tokens, mask: model(tokens, attention_mask=mask).last_hidden_state,
    )


def whisper_encoder() -> Case:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
    return make_case(
        WhisperEncoder(config), torch.randn(1, 80, 3000), function=lambda model, x: model(x).last_hidden_state
    )


def static_int8(name: str) -> Case:
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.testing.pt2e._xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config

    case = classifier(name)
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
    observed = prepare_pt2e(torch.export.export(case.module, case.inputs).module(), quantizer)
    observed(*case.inputs)
    return Case(convert_pt2e(observed), case.inputs)


MODELS: dict[str, Callable[[], Case]] = {
    "resnet18": partial(classifier, "resnet18"),
    "resnet50": partial(classifier, "resnet50"),
    "resnet50_b16": partial(classifier, "resnet50", 16),
    "mobilenet_v2": partial(classifier, "mobilenet_v2"),
    "mobilenet_v3_large": partial(classifier, "mobilenet_v3_large"),
    "efficientnet_b0": partial(classifier, "efficientnet_b0"),
    "convnext_tiny": partial(classifier, "convnext_tiny"),
    "vit_b_16": partial(classifier, "vit_b_16"),
    "bert_base": text_encoder,
    "minilm_l6": partial(text_encoder, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "whisper_tiny_enc": whisper_encoder,
}

INT8_MODELS: dict[str, Callable[[], Case]] = {
    f"{name}_int8": partial(static_int8, name) for name in ("resnet50", "mobilenet_v2")
}
