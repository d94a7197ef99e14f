"""Turns the speech in a WAV file into text with Whisper, 30 seconds at a time."""

import copy
from pathlib import Path
from typing import Any

import torch
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import EncoderDecoderCache, WhisperForConditionalGeneration, WhisperProcessor

import pumice
from common import CacheBuffers, argument_parser

SAMPLE_RATE = 16_000
WINDOW = 30 * SAMPLE_RATE


class Decoder(torch.nn.Module):
    """Gives the next token's logits. `audio` is the encoder's output at first, and empty after that."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder = whisper.model.decoder
        self.output = whisper.proj_out
        config = copy.copy(whisper.config)
        config.num_hidden_layers = config.decoder_layers
        self.text_cache = CacheBuffers(config, config.max_target_positions)
        self.audio_cache = CacheBuffers(config, config.max_source_positions)
        self.caches = EncoderDecoderCache(self.text_cache.cache, self.audio_cache.cache)

    def forward(self, tokens: torch.Tensor, position: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        caches = copy.copy(self.caches)
        caches.self_attention_cache = self.text_cache.at(position)
        caches.cross_attention_cache = self.audio_cache.at(torch.zeros_like(position))
        caches.is_updated = dict.fromkeys(self.caches.is_updated, True)
        for index, layer in enumerate(self.decoder.layers):
            attention = layer.encoder_attn
            keys, values = (
                project(audio).unflatten(-1, (attention.num_heads, attention.head_dim)).transpose(1, 2)
                for project in (attention.k_proj, attention.v_proj)
            )
            caches.cross_attention_cache.update(keys, values, index)
        hidden = self.decoder(tokens, encoder_hidden_states=audio, past_key_values=caches, use_cache=True)
        return self.output(hidden.last_hidden_state[0, -1])


class Transcriber:
    def __init__(self, name: str, **options: Any) -> None:
        whisper = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        config = whisper.config
        self.processor = WhisperProcessor.from_pretrained(name)
        self.rules = whisper.generation_config
        self.max_tokens = config.max_target_positions

        features = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
        self.encoder = pumice.compile(whisper.model.encoder, features, **options)
        example = (torch.zeros(1, 2, dtype=torch.int64), torch.tensor(0), torch.zeros(1, 3, config.d_model))
        frames = torch.export.Dim("frames", min=0, max=config.max_source_positions)
        shapes = ({1: torch.export.Dim.DYNAMIC}, None, {1: frames})
        self.decoder = pumice.compile(Decoder(whisper).eval(), example, shapes, **options)

    def __call__(self, samples: Any, language: str) -> str:
        features = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        audio = self.encoder(features).last_hidden_state
        self.processor.tokenizer.set_prefix_tokens(language, "transcribe", predict_timestamps=False)
        tokens, position, text = self.processor.tokenizer.prefix_tokens, 0, list[int]()
        while position + len(tokens) < self.max_tokens:
            logits = self.decoder(torch.tensor([tokens]), torch.tensor(position), audio)
            logits[
                self.rules.suppress_tokens + ([] if text else self.rules.begin_suppress_tokens)
            ] = -torch.inf
            token = int(logits.argmax())
            if token == self.rules.eos_token_id:
                break
            text.append(token)
            tokens, position, audio = [token], position + len(tokens), audio[:, :0]
        return str(self.processor.decode(text, skip_special_tokens=True, clean_up_tokenization_spaces=False))


def read_wav(path: Path) -> Any:
    """Mono float samples at Whisper's rate."""
    rate, samples = wavfile.read(path)
    half_range = 2.0 ** (8 * samples.itemsize - 1)
    if samples.dtype.kind != "f":
        samples = samples / half_range - (samples.dtype.kind == "u")
    return resample_poly(samples.reshape(len(samples), -1).mean(axis=1), SAMPLE_RATE, rate)


def main() -> None:
    parser = argument_parser(__doc__, "openai/whisper-tiny")
    parser.add_argument("wav", type=Path)
    parser.add_argument("--language", default="en", help="of the speech (default: %(default)s)")
    arguments = parser.parse_args()
    try:
        samples = read_wav(arguments.wav)
    except (OSError, ValueError) as error:
        parser.exit(1, f"cannot read {arguments.wav}: {error}\n")

    transcribe = Transcriber(arguments.model, device=arguments.device, precision=arguments.precision)
    for start in range(0, len(samples), WINDOW):
        print(transcribe(samples[start : start + WINDOW], arguments.language).strip(), flush=True)


if __name__ == "__main__":
    main()
