"""The Python programs in examples/."""

import shutil
import sys

import pytest
import torch
import transformers

import generate_text
import pumice
from support import FP16, ROOT, assert_matches, run_command, sample_photo

slow = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_example(name, *arguments):
    return run_command(sys.executable, ROOT / "examples" / name, *arguments)


def test_a_prompt_and_its_steps_share_one_cache():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
    )
    llama, tokens = transformers.LlamaForCausalLM(config).eval(), torch.randint(50, (1, 8))
    model, expected = generate_text.compile_language_model(llama, 8), llama(tokens).logits[0]

    def step(position):
        assert_matches(model(tokens[:, position : position + 1], torch.tensor(position)), expected[position])

    assert_matches(model(tokens[:, :5], torch.tensor(0)), expected[4])
    step(5)
    before = model.stats
    step(6)
    with pytest.raises(pumice.IndexOutOfRangeError):
        model(tokens[:, :1], torch.tensor(8))
    step(7)
    after = model.stats
    assert (after.plans, after.recordings, after.allocations) == (
        before.plans,
        before.recordings,
        before.allocations,
    )


@slow
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOL])
def test_greedy_generation_gives_the_tokens_of_pytorch(name):
    language_model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = generate_text.encode_prompt(
        transformers.AutoTokenizer.from_pretrained(name), "Describe a volcano."
    )
    expected = language_model.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[
        0, len(prompt) :
    ]
    model = generate_text.compile_language_model(language_model, len(prompt) + 32)
    assert list(generate_text.generate(model, prompt, 32)) == expected.tolist()


@slow
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", None), ("fp16", FP16)])
def test_a_four_bit_model_gives_the_logits_of_pytorch(precision, tolerance):
    language_model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    generate_text.quantise(language_model)
    tokens = transformers.AutoTokenizer.from_pretrained(SMOL).encode("Pumice is a rock", return_tensors="pt")
    model = generate_text.compile_language_model(language_model, 16, precision=precision)
    assert_matches(model(tokens, torch.tensor(0)), language_model(tokens).logits[0, -1], tolerance)


@slow
def test_the_text_example_answers():
    assert "Paris" in run_example("generate_text.py", "What is the capital of France?", "--tokens", 10)


@slow
def test_the_embedding_example_ranks_by_meaning():
    lines = run_example("embed_sentences.py", "A cat sleeps.", "Shares fell today.", "The kitten naps.")
    assert lines.splitlines()[0].endswith("The kitten naps.")


@slow
def test_the_photo_example_sees_a_flower():
    assert "daisy" in run_example("classify_photo.py", sample_photo())


@slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng makes the speech")
def test_the_speech_example_gives_the_transcript_of_pytorch(tmp_path):
    import transcribe

    wav, name = tmp_path / "speech.wav", "openai/whisper-tiny"
    run_command(
        "espeak-ng", "-s", 140, "-w", wav, "The weather is very good today, and we are going outside."
    )
    processor = transformers.WhisperProcessor.from_pretrained(name)
    features = processor(transcribe.read_wav(wav), sampling_rate=16_000, return_tensors="pt").input_features
    tokens = transformers.WhisperForConditionalGeneration.from_pretrained(name).generate(
        features, language="en"
    )
    assert (
        run_example("transcribe.py", wav).strip()
        == processor.decode(tokens[0], skip_special_tokens=True).strip()
    )
