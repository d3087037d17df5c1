"""The one torch training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.variables import Array

CURVE_POINTS = 20


class DivergedError(UserError):
    """Training produced a loss that is not a number. Nothing is registered."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    weight_decay: float


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """A private random state, and one thread, so that sums add up in one order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def weights_of(network: nn.Module, prefix: str = "") -> dict[str, Array]:
    return {
        prefix + name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()
    }


def load_weights(network: nn.Module, arrays: dict[str, Array], prefix: str = "") -> None:
    network.load_state_dict(
        {name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()}
    )


def optimise(
    network: nn.Module, batch_loss: Callable[[], Tensor], schedule: Schedule
) -> list[float]:
    """AdamW with a warm-up and a cosine decay. Returns the training curve."""
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(
        groups, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    warm_up = max(1, schedule.steps // 10)
    decay = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / warm_up, (1 + math.cos(math.pi * step / schedule.steps)) / 2),
    )
    curve: list[float] = []
    recent: list[Tensor] = []
    network.train()
    for step in range(1, schedule.steps + 1):
        loss = batch_loss()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        decay.step()
        recent.append(loss.detach())
        if step % math.ceil(schedule.steps / CURVE_POINTS) == 0 or step == schedule.steps:
            curve.append(float(torch.stack(recent).mean()))
            recent.clear()
            if not math.isfinite(curve[-1]):
                raise DivergedError(f"training diverged by step {step}")
    network.eval()
    return curve
