"""Whisper-tiny as two methods: an encoder that fills the caches of cross-attention, and a decoder with a cache."""

from typing import Any

import torch
from torch import nn
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

NAME = "openai/whisper-tiny"
LONGEST_TEXT = 64


def features() -> torch.Tensor:
    """Of half a minute of a rising tone."""
    t = torch.arange(16000 * 30) / 16000
    sound = 0.3 * torch.sin(2 * torch.pi * (200 + 10 * t) * t) * torch.sin(3 * t) + 0.02 * torch.randn_like(t)
    made: torch.Tensor = WhisperFeatureExtractor()(
        sound.numpy(), sampling_rate=16000, return_tensors="pt"
    ).input_features
    return made


class Caches(nn.Module):
    def __init__(self, heads: int, positions: int, width: int) -> None:
        super().__init__()
        self.keys = nn.Buffer(torch.zeros(1, heads, positions, width))
        self.values = nn.Buffer(torch.zeros(1, heads, positions, width))


class Method(nn.Module):
    def __init__(self, whisper: Any, heard: nn.ModuleList) -> None:
        super().__init__()
        self.whisper, self.heard = whisper, heard
        self.heads = whisper.config.decoder_attention_heads

    def by_head(self, x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class Encoder(Method):
    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.whisper.model.encoder(sound).last_hidden_state
        for layer, cache in zip(self.whisper.model.decoder.layers, self.heard):
            cache.keys.copy_(self.by_head(layer.encoder_attn.k_proj(hidden)))
            cache.values.copy_(self.by_head(layer.encoder_attn.v_proj(hidden)))
        return hidden


class Decoder(Method):
    def __init__(self, whisper: Any, heard: nn.ModuleList, said: nn.ModuleList) -> None:
        super().__init__(whisper, heard)
        self.said = said

    def attended(self, attention: Any, x: torch.Tensor, cache: Any, mask: torch.Tensor | None) -> Any:
        mixed = nn.functional.scaled_dot_product_attention(
            self.by_head(attention.q_proj(x)), cache.keys, cache.values, mask
        )
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))

    def forward(self, token: torch.Tensor, position: torch.Tensor) -> Any:
        decoder = self.whisper.model.decoder
        x = decoder.embed_tokens(token) + decoder.embed_positions.weight[position]
        mask = (torch.arange(LONGEST_TEXT) <= position)[None]
        for layer, heard, said in zip(decoder.layers, self.heard, self.said):
            normed = layer.self_attn_layer_norm(x)
            said.keys[:, :, position] = self.by_head(layer.self_attn.k_proj(normed))
            said.values[:, :, position] = self.by_head(layer.self_attn.v_proj(normed))
            x = x + self.attended(layer.self_attn, normed, said, mask)
            x = x + self.attended(layer.encoder_attn, layer.encoder_attn_layer_norm(x), heard, None)
            x = x + layer.fc2(nn.functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        return self.whisper.proj_out(decoder.layer_norm(x))


def transcription(tokens: int) -> tuple[dict[str, nn.Module], list[dict[str, Any]]]:
    """The methods, and the steps in which they are given a sound and then Whisper's own text for it."""
    whisper = WhisperForConditionalGeneration.from_pretrained(NAME).eval()
    config, sound = whisper.config, features()
    heads = config.decoder_attention_heads
    heard, said = (
        nn.ModuleList(Caches(heads, positions, config.d_model // heads) for _ in range(config.decoder_layers))
        for positions in (config.max_source_positions, LONGEST_TEXT)
    )
    text = [config.decoder_start_token_id]
    encoded = whisper.model.encoder(sound)
    while len(text) < tokens:
        text.append(
            int(whisper(encoder_outputs=encoded, decoder_input_ids=torch.tensor([text])).logits[0, -1].argmax())
        )
    steps = [{"decoder": (torch.tensor([[token]]), torch.tensor([at]))} for at, token in enumerate(text)]
    return {"encoder": Encoder(whisper, heard).eval(), "decoder": Decoder(whisper, heard, said).eval()}, [
        {"encoder": sound},
        *steps,
    ]
