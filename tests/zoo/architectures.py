"""The zoo's pretrained models. Each function gives a float32 model and some inputs, of which the first is recorded."""

from importlib.metadata import distribution
from typing import Any

import skimage.data
import timm
import torch
import transformers
from torch import nn

Example = tuple[torch.Tensor, ...]
Pretrained = tuple[nn.Module, list[Example]]

SAMPLE_RATE = 16_000
SENTENCE = "The model ran well on the laptop, but on the phone it took the cat for a cup of coffee."


class Fields(nn.Module):
    """Gives the named fields of what a Hugging Face model returns."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **options: Any) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs
        self.outputs = outputs
        self.options = options

    def forward(self, *tensors: torch.Tensor) -> Example:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)), **self.options)
        return tuple(result[name] for name in self.outputs)


def photographs(side: int = 224) -> list[Example]:
    """Those that come with scikit-image, normalised as for ImageNet, and then their mirror images."""
    mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    images = []
    for name in ("chelsea", "coffee", "astronaut", "rocket"):
        pixels = torch.from_numpy(getattr(skimage.data, name)()).permute(2, 0, 1)[None] / 255
        resized = nn.functional.interpolate(pixels, size=side, mode="bilinear", antialias=True)
        images.append(((resized - mean) / deviation).contiguous())
    return [(image,) for image in images + [image.flip(-1) for image in images]]


def vowel(seconds: float) -> torch.Tensor:
    """A made-up sound: the overtones of a wavering pitch, with a little noise."""
    time = torch.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phase = 2 * torch.pi * (140 * time + torch.sin(9 * time))
    overtones = torch.stack([torch.sin(order * phase) / order for order in range(1, 20)]).sum(0)
    return 0.1 * overtones * torch.sin(4 * time) + 0.003 * torch.randn_like(time)


def tokens(name: str) -> torch.Tensor:
    return transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt").input_ids


def resnet18() -> Pretrained:
    return timm.create_model("resnet18.a1_in1k", pretrained=True), photographs()


def mobilenet_v3() -> Pretrained:
    return timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True), photographs()


def convnext() -> Pretrained:
    return timm.create_model("convnext_atto.d2_in1k", pretrained=True), photographs()


def dinov2() -> Pretrained:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return Fields(model, ["pixel_values"], ["pooler_output"]), photographs()


def detr() -> Pretrained:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Fields(model, ["pixel_values"], ["logits", "pred_boxes"]), photographs(256)


def minilm() -> Pretrained:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return Fields(transformers.AutoModel.from_pretrained(name), ["input_ids"], ["last_hidden_state"]), [(tokens(name),)]


def distilgpt2() -> Pretrained:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return Fields(model, ["input_ids"], ["logits"], use_cache=False), [(tokens(name),)]


def t5() -> Pretrained:
    name = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(name)
    source = tokens(name)
    example = (source, model.prepare_decoder_input_ids_from_labels(source[:, :8]))
    return Fields(model, ["input_ids", "decoder_input_ids"], ["logits"], use_cache=False), [example]


def whisper_encoder() -> Pretrained:
    """It hears four seconds and not thirty, which would make a capture of several gigabytes."""
    name = "openai/whisper-tiny"
    seconds = 4
    positions = 50 * seconds
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    encoder.config.max_source_positions = positions
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions].clone())
    extractor = transformers.WhisperFeatureExtractor(chunk_length=seconds)
    features = extractor(vowel(seconds).numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    return Fields(encoder, ["input_features"], ["last_hidden_state"]), [(features,)]


def wav2vec2() -> Pretrained:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    sound = vowel(1)[None]
    return Fields(model, ["input_values"], ["logits"]), [(sound / sound.std(),)]


class SpeakerEncoder(nn.Module):
    """The layers that Resemblyzer's weights are for."""

    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(bands, width, num_layers=3, batch_first=True)
        self.linear = nn.Linear(width, width)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(frames)
        return nn.functional.normalize(self.linear(states[:, -1]).relu())


def speaker_lstm() -> Pretrained:
    bands = 40
    window = 400
    model = SpeakerEncoder(bands, width=256)
    saved = torch.load(
        str(distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")), "cpu", weights_only=True
    )
    model.load_state_dict({name: saved["model_state"][name] for name in model.state_dict()})
    power = torch.stft(vowel(0.2), window, 160, window=torch.hann_window(window), return_complex=True).abs() ** 2
    filters = transformers.audio_utils.mel_filter_bank(len(power), bands, 0, 8000, SAMPLE_RATE, "slaney", "slaney")
    return model, [((power.T @ torch.from_numpy(filters).float())[None],)]
