"""The network in PyTorch, its losses, and the training loop."""

import logging
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from diarizer_network.simulation import MAX_SPEAKERS, N_STEPS, ConversationSimulator

_N_FILTERS, _FRAMES_PER_STEP = 80, 5
_REPLAY_FACTOR = 6  # Each simulated scene is used about this many times.
_WEIGHT_DECAY, _MOMENTUM, _MUON_SCALE = 0.05, 0.9, 3.5

_log = logging.getLogger(__name__)


class Layer(nn.Module):
    """A convolution over time, batch normalization and ReLU, on [batch, time, channel] values."""

    def __init__(self, n_inputs: int, n_outputs: int, dilation: int = 0) -> None:
        """The kernel has three taps, or one if `dilation` is 0."""
        super().__init__()
        self.linear = nn.Linear((3 if dilation else 1) * n_inputs, n_outputs, bias=False)
        self.normalization, self.dilation = nn.BatchNorm1d(n_outputs), dilation

    def forward(self, values: Tensor) -> Tensor:
        inputs, length = values, values.shape[1]
        if self.dilation:
            padded = functional.pad(values, (0, 0, self.dilation, self.dilation))
            inputs = torch.cat(
                [padded.narrow(1, tap * self.dilation, length) for tap in range(3)], 2
            )
        outputs = (
            self.normalization(self.linear(inputs.flatten(0, 1))).relu().unflatten(0, (-1, length))
        )
        return outputs + values if outputs.shape == values.shape else outputs


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            Layer(_N_FILTERS, 128, 1), Layer(128, 128, 1), Layer(128, 128, 2), Layer(128, 256)
        )
        self.embedding = nn.Linear(256, 64)
        self.context = nn.Sequential(
            Layer(256, 64), *(Layer(64, 64, dilation) for dilation in (1, 2, 4, 8, 16, 1))
        )
        self.activity = nn.Linear(64, 3)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return embeddings, and logits of speech, overlap and music, as [batch, step, output]."""
        steps = self.encoder(features).unflatten(1, (-1, _FRAMES_PER_STEP)).mean(2)
        return self.embedding(steps), self.activity(self.context(steps))

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return float16 [tap * input, output] weights and biases, with normalization folded in."""
        self.eval()
        layers = {"embedding": self.embedding, "activity": self.activity} | {
            f"{name}{index}": nn.utils.fuse_linear_bn_eval(layer.linear, layer.normalization)
            for name in ("encoder", "context")
            for index, layer in enumerate(getattr(self, name))
        }
        return {
            f"{name}_{kind}": tensor.detach().cpu().contiguous().half().numpy()
            for name, layer in layers.items()
            for kind, tensor in (("weights", layer.weight.T), ("biases", layer.bias))
        }


class SceneDataset(torch.utils.data.IterableDataset):
    def __init__(
        self, simulator: ConversationSimulator, compute_features: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._simulator, self._compute_features = simulator, compute_features

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        self._simulator.rng = np.random.default_rng(torch.initial_seed())
        while True:
            samples, *labels = self._simulator.generate_scene()
            yield self._compute_features(samples).astype(np.float16), *labels


def train_network(
    network: Network,
    scenes: SceneDataset,
    seconds: float,
    n_workers: int,
    learning_rate: float = 4e-3,
) -> None:
    """Train for `seconds` of wall-clock time, on a GPU if there is one."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device).train()
    kernels = [layer.linear.weight for layer in (*network.encoder, *network.context)]
    momenta = {kernel: torch.zeros_like(kernel) for kernel in kernels}
    others = [parameter for parameter in network.parameters() if parameter not in momenta]
    optimizer = torch.optim.AdamW(others, weight_decay=_WEIGHT_DECAY, fused=True)
    batches = _iterate_batches(scenes, 96 if device.type == "cuda" else 12, n_workers, device)
    start = time.monotonic()
    for iteration, (features, *labels) in enumerate(batches):
        if (progress := (time.monotonic() - start) / seconds) >= 1:
            return
        rate = learning_rate * min((iteration + 1) / 30, 1, (1 - progress) / 0.7)
        optimizer.param_groups[0]["lr"] = rate
        losses = _compute_losses(*network(_mask_frequencies(features.float())), *labels)
        network.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        for kernel, momentum in momenta.items():
            _apply_muon_step(kernel, momentum, rate)
        if iteration % 100 == 0:
            _log.info(
                "%d, %.0f%%: losses %s",
                iteration,
                100 * progress,
                losses.detach().cpu().numpy().round(3),
            )


@torch.no_grad()
def _apply_muon_step(kernel: Tensor, momentum: Tensor, rate: float) -> None:
    """Step along the orthogonalized momentum. `torch.optim.Muon` uses bfloat16, slow on CPUs."""
    update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
    update /= update.norm() + 1e-7
    for _ in range(5):  # Newton-Schulz iterations.
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    kernel.mul_(1 - _WEIGHT_DECAY * rate).sub_(update, alpha=_MUON_SCALE * rate)


def _iterate_batches(
    scenes: SceneDataset, batch_size: int, n_workers: int, device: torch.device
) -> Iterator[list[Tensor]]:
    """Sample batches from a ring buffer of recent scenes, as simulation is slower than a GPU."""
    n_new = batch_size // _REPLAY_FACTOR
    capacity = n_new * 2000
    loader = torch.utils.data.DataLoader(
        scenes, n_new, num_workers=n_workers, multiprocessing_context="fork" if n_workers else None
    )
    buffers: list[Tensor] = []
    for iteration, parts in enumerate(loader):
        buffers = buffers or [p.new_empty((capacity, *p.shape[1:]), device=device) for p in parts]
        for buffer, part in zip(buffers, parts, strict=True):
            buffer[iteration * n_new % capacity :][:n_new] = part
        rows = torch.randint(min((iteration + 1) * n_new, capacity), (batch_size,), device=device)
        yield [buffer[rows] for buffer in buffers]


def _mask_frequencies(features: Tensor) -> Tensor:
    """Replace a band of up to 8 filters in half of the scenes by each frame's mean."""
    center, width = torch.rand(2, len(features), 1, 1, device=features.device)
    filters = torch.arange(features.shape[2], device=features.device)
    is_masked = (filters - center * len(filters)).abs() < 8 * width - 4
    return torch.where(is_masked, features.mean(2, keepdim=True), features)


def _compute_losses(
    embeddings: Tensor, logits: Tensor, activity: Tensor, classes: Tensor, has_music: Tensor
) -> Tensor:
    """Return the weighted losses of speech, overlap, music and speaker embeddings."""
    first, second = activity.topk(2, dim=1).values.unbind(1)
    targets = torch.stack([first, second, has_music], dim=2)
    activity_losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    masks = _sample_span_pairs((activity > 0.5) & (second[:, None] < 0.2))
    pooled = torch.einsum("pbst,btd->pbsd", masks.float(), embeddings)
    speaker_loss = _compute_speaker_loss(
        functional.normalize(pooled, dim=3), classes, masks.any(3).all(0)
    )
    return torch.cat([4 * activity_losses.mean((0, 1)), speaker_loss[None]])


def _sample_span_pairs(is_solo: Tensor) -> Tensor:
    """Sample [2, scene, speaker, step] masks of an early and a late span of each speaker."""
    ranks, totals = is_solo.cumsum(2), is_solo.sum(2, keepdim=True)
    split, *draws = torch.rand(5, *totals.shape, device=is_solo.device)
    middle = (totals * (0.2 + 0.6 * split)).round()
    masks = []
    for index, (first, end) in enumerate(((0, middle), (middle, totals))):
        length = torch.minimum(3 * N_STEPS ** (0.6 * draws[index]), end - first)
        start = first + draws[2 + index] * (end - first - length)
        masks.append(is_solo & (ranks > start) & (ranks <= start + length))
    return torch.stack(masks)


def _compute_speaker_loss(vectors: Tensor, classes: Tensor, is_valid: Tensor) -> Tensor:
    """Match each speaker's two spans against the others in the scene, and less so in the batch."""
    cosines = torch.einsum("bsd,btd->bst", *vectors)
    is_same = torch.eye(MAX_SPEAKERS, device=cosines.device).expand_as(cosines)
    is_pair = is_valid[:, :, None] & is_valid[:, None]
    losses = functional.binary_cross_entropy_with_logits(
        10 * (cosines - 0.5), is_same, reduction="none"
    )
    scene_loss = (losses * is_pair).sum() / is_pair.sum().clamp(min=1)
    early, late = vectors.flatten(1, 2)
    classes, is_valid = classes.flatten(), is_valid.flatten()
    rows = torch.arange(len(classes), device=classes.device)
    is_ignored = ((classes[:, None] == classes) | ~is_valid) & (rows[:, None] != rows)
    scores = (10 * early @ late.T).masked_fill(is_ignored, -100)
    losses = functional.cross_entropy(scores, rows, reduction="none")
    return 1.5 * scene_loss + 0.7 * (losses * is_valid).sum() / is_valid.sum().clamp(min=1)
