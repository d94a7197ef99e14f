"""Real models from Hugging Face, unmodified."""

import pytest
import torch

import pumice
from quantisation import static_int8
from support import assert_matches, check, sample_photo

slow = pytest.mark.slow
SENTENCES = ["Pumice floats on water.", "It forms when lava full of gas cools quickly.", "Rock."]


@pytest.fixture(scope="module")
def resnet():
    """The network, and a photo prepared for it."""
    import timm
    from PIL import Image

    network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return network, preprocess(Image.open(sample_photo())).unsqueeze(0)


def pretrained(class_name, name, **options):
    import transformers

    return getattr(transformers, class_name).from_pretrained(name, **options)


def test_resnet18_from_executorch_gives_the_top_five_classes(resnet, tmp_path):
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
    from executorch.exir import to_edge_transform_and_lower

    network, photo = resnet
    lowered = to_edge_transform_and_lower(
        torch.export.export(network, (photo,)), partitioner=[VulkanPartitioner()]
    )
    (tmp_path / "resnet18.pte").write_bytes(lowered.to_executorch().buffer)
    actual, expected = pumice.load(tmp_path / "resnet18.pte")(photo), network(photo)
    assert torch.equal(actual.topk(5).indices, expected.topk(5).indices)
    assert_matches(actual, expected)


@slow
def test_resnet18_in_fp16(resnet):
    check(*resnet, precision="fp16")


@slow
def test_resnet18_in_int8_gives_the_top_class(resnet):
    network, photo = resnet
    quantised = static_int8(network, photo, photo.flip(3))
    assert pumice.compile(quantised, photo)(photo).argmax() == quantised(photo).argmax()


@slow
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"])
def test_a_text_encoder_at_any_batch_and_length(name):
    encoder, tokenizer = pretrained("AutoModel", name), pretrained("AutoTokenizer", name)
    batches = [
        tokenizer(text, padding=True, return_tensors="pt") for text in (SENTENCES[:2], SENTENCES, "Ash")
    ]
    shapes = {key: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for key in batches[0]}
    model = pumice.compile(encoder, example_kwargs=batches[0], dynamic_shapes=shapes)
    for batch in batches:
        assert_matches(model(**batch), encoder(**batch))


@slow
@pytest.mark.parametrize(
    ("class_name", "name"),
    [
        ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
        ("AutoModel", "facebook/dinov2-small"),
        ("AutoModelForObjectDetection", "facebook/detr-resnet-50"),
    ],
)
def test_a_vision_model(resnet, class_name, name):
    check(pretrained(class_name, name), resnet[1])


@slow
def test_the_whisper_encoder():
    check(pretrained("WhisperModel", "openai/whisper-tiny").encoder, torch.randn(1, 80, 3000).clamp(-1, 1))
