"""DETR (Carion et al., 2020): a ResNet, then a transformer that answers 100 object queries.

It loads the checkpoints of Hugging Face's ``facebook/detr-resnet-50`` and its fine-tunings.
Pictures of one batch share a size, so there is no padding and no mask.
"""

import math
import os
import re

import torch
from torch import Tensor, nn

from facereel.weights.networks.checkpoint import read_checkpoint
from facereel.weights.networks.resnet import ResNet50

WIDTH = 256
HEADS = 8
HIDDEN = 2048
LAYERS = 6
LONGEST_WAVE = 10_000
#: From the checkpoint's names to ours, applied in turn.
RENAMES = {
    r"^model\.": "",
    r"conv_encoder\.model\.": "",
    r"^decoder\.layernorm": "decoder_norm",
    r"^(encoder|decoder)\.layers": r"\1",
    r"^query_position_embeddings\.weight": "queries",
    r"^class_labels_classifier": "classifier",
    r"^bbox_predictor\.layers": "box_layers",
    r"_layer_norm": ".norm",
    r"\.(fc\d)": r".final.\1",
}


class Attention(nn.Module):
    """Multi-head attention, added to its input and normalised."""

    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )
        #: A module, so that a hook can read the weights: (N, heads, tokens, sources).
        self.softmax = nn.Softmax(dim=-1)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, places: Tensor, sources: Tensor, source_places: Tensor) -> Tensor:
        """Positions steer who attends to whom, but are not part of what is passed on."""
        queries = _split_heads(self.q_proj(x + places)) / math.sqrt(WIDTH // HEADS)
        keys = _split_heads(self.k_proj(sources + source_places))
        mixed = self.softmax(queries @ keys.transpose(2, 3)) @ _split_heads(self.v_proj(sources))
        result: Tensor = self.norm(x + self.out_proj(mixed.transpose(1, 2).flatten(2)))
        return result


def _split_heads(tokens: Tensor) -> Tensor:
    return tokens.reshape(tokens.shape[0], -1, HEADS, WIDTH // HEADS).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.norm(x + self.fc2(self.fc1(x).relu()))
        return result


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.final = Attention(), FeedForward()

    def forward(self, cells: Tensor, places: Tensor) -> Tensor:
        result: Tensor = self.final(self.self_attn(cells, places, cells, places))
        return result


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.encoder_attn, self.final = Attention(), Attention(), FeedForward()

    def forward(self, answers: Tensor, queries: Tensor, cells: Tensor, places: Tensor) -> Tensor:
        answers = self.self_attn(answers, queries, answers, queries)
        result: Tensor = self.final(self.encoder_attn(answers, queries, cells, places))
        return result


class SinePositions(nn.Module):
    """Each cell's row, then its column, as sines and cosines of falling frequency."""

    def __init__(self) -> None:
        super().__init__()
        steps = torch.arange(WIDTH // 2)
        frequencies = 2 * math.pi / LONGEST_WAVE ** (steps // 2 * 4 / WIDTH)
        self.frequencies = nn.Buffer(frequencies, persistent=False)
        # Every second one is a cosine.
        self.phases = nn.Buffer(steps % 2 * math.pi / 2, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """From (N, C, H, W) to (1, H * W, WIDTH)."""
        ones = features.new_ones(features.shape[2], features.shape[3], 1)
        counts = (ones.cumsum(0), ones.cumsum(1))
        shares = (counts[0] / counts[0][-1:], counts[1] / counts[1][:, -1:])
        waves = [(share * self.frequencies + self.phases).sin() for share in shares]
        return torch.cat(waves, dim=2).reshape(1, -1, WIDTH)


class Detr(nn.Module):
    def __init__(self, classes: int = 91, queries: int = 100) -> None:
        super().__init__()
        self.backbone = ResNet50()
        self.input_projection = nn.Conv2d(ResNet50.channels, WIDTH, 1)
        self.positions = SinePositions()
        self.encoder = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.queries = nn.Parameter(torch.zeros(queries, WIDTH))
        self.decoder = nn.ModuleList(DecoderLayer() for _ in range(LAYERS))
        self.decoder_norm = nn.LayerNorm(WIDTH)
        self.classifier = nn.Linear(WIDTH, classes + 1)
        self.box_layers = nn.ModuleList(nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 4))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Detr":
        state = {}
        for name, tensor in read_checkpoint(path).items():
            for pattern, replacement in RENAMES.items():
                name = re.sub(pattern, replacement, name)
            state[name] = tensor
        if not {"classifier.bias", "queries"} <= state.keys():
            raise ValueError("it is not a DETR checkpoint in Hugging Face's layout")
        network = Detr(len(state["classifier.bias"]) - 1, len(state["queries"]))
        network.load_state_dict(state)
        return network.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, 3, H, W) RGB with ImageNet's scaling to logits and boxes.

        Logits are (N, queries, classes + 1), the last being "no object". Boxes are
        (N, queries, 4): centre x, centre y, width and height, as shares of the picture.
        """
        features = self.input_projection(self.backbone(images))
        places = self.positions(features)
        cells = features.flatten(2).transpose(1, 2)
        for layer in self.encoder:
            cells = layer(cells, places)

        answers = torch.zeros_like(self.queries)[None]  # The same for every picture, at first.
        for layer in self.decoder:
            answers = layer(answers, self.queries, cells, places)
        answers = self.decoder_norm(answers)

        first, second, last = self.box_layers
        return self.classifier(answers), last(second(first(answers).relu()).relu()).sigmoid()

    def attention(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits, boxes, and where the last layers look, averaged over their heads.

        The encoder's weights are (N, rows, columns, rows, columns), from each cell to each.
        The decoder's are (N, queries, rows, columns).
        """
        seen: list[Tensor] = []
        names = (f"encoder.{LAYERS - 1}.self_attn", f"decoder.{LAYERS - 1}.encoder_attn")
        hooks = [
            self.get_submodule(f"{name}.softmax").register_forward_hook(
                lambda _module, _inputs, weights: seen.append(weights.mean(dim=1))
            )
            for name in names
        ]
        try:
            logits, boxes = self(images)
        finally:
            for hook in hooks:
                hook.remove()
        grid = [math.ceil(side / ResNet50.stride) for side in images.shape[2:]]
        encoder, decoder = (torch.unflatten(weights, 2, grid) for weights in seen)
        return logits, boxes, torch.unflatten(encoder, 1, grid), decoder
