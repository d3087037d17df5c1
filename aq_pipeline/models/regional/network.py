"""The regional network: from a site's situation to three quantiles at every lead."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aq_pipeline.domain.forecaster import LEADS
from aq_pipeline.domain.time import HORIZON
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.features.calendar import CALENDAR_INPUTS
from aq_pipeline.models.regional.inputs import TYPICAL_LEVEL, Batch

HIDDEN = 256
GUIDANCE_HIDDEN = 64
DROPOUT = 0.2
# The share of training rows that lose their weather, or their guidance, as a live issue may.
SOURCE_DROPOUT = 0.1

# Weights are forecast at these leads, and interpolated between them.
_KNOTS = (1, 2, 3, 5, 8, 12, 18, 24, 36, 48, 72, HORIZON)
_KNOTS_TO_LEADS = np.stack([np.interp(LEADS, _KNOTS, row) for row in np.eye(len(_KNOTS))])
# The shapes that set the interval's reach: the constant, and the normal's daily cycle.
_WIDTH_SHAPES = [0, 2]
# The daily cycle, and the first harmonic of the valid hour.
_CLOCK_SHAPES = [2, 5, 6]
_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Sizes:
    situation: int
    shapes: int
    guidance: int

    @classmethod
    def of(cls, batch: Batch) -> "Sizes":
        parts = (batch.own, batch.around, batch.weather, batch.guidance_summary)
        return cls(
            sum(part.shape[1] for part in parts), batch.shapes.shape[2], batch.guidance.shape[2]
        )


def typical_error(leads: Tensor) -> Tensor:
    return 0.5 * (1 - torch.exp(-leads / 10)) + 0.05


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Network(nn.Module):
    """Starts as today's anomaly fading into the normal, and learns departures from that."""

    knots_to_leads: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.terms = sizes.shapes + 2 * len(_WIDTH_SHAPES)
        self.first = nn.Linear(sizes.situation, HIDDEN)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.weigh = _zeroed(nn.Linear(HIDDEN, len(POLLUTANTS) * self.terms * len(_KNOTS)))
        self.calendar = nn.Parameter(torch.zeros(CALENDAR_INPUTS * len(POLLUTANTS)))
        if sizes.guidance:
            self.guidance_situation = nn.Linear(HIDDEN, GUIDANCE_HIDDEN)
            per_hour = sizes.guidance + 5 * len(POLLUTANTS) + 1
            self.guidance_hour = nn.Linear(per_hour, GUIDANCE_HIDDEN)
            self.guidance_out = _zeroed(nn.Linear(GUIDANCE_HIDDEN + per_hour, 2 * len(POLLUTANTS)))
        self.register_buffer("knots_to_leads", torch.tensor(0.3 * _KNOTS_TO_LEADS).float(), False)

    def _kept(self, values: Tensor, share: float, rows_only: bool = False) -> Tensor:
        """A dropout mask. Drawn from uniform numbers, which a CPU makes far faster."""
        shape = (len(values), 1) if rows_only else values.shape
        if not self.training:
            return values.new_ones((len(values), 1))
        kept = (torch.rand(shape, device=values.device) >= share).float()
        return kept if rows_only else kept / (1 - share)

    def _follow_guidance(
        self, hidden: Tensor, guidance: Tensor, own: Tensor, leads: Tensor
    ) -> Tensor:
        """Corrections to the median and the width, from the guidance for each valid hour.

        `own` is the forecast so far, so that the two can be weighed against each other.
        """
        lead = typical_error(leads).expand(len(hidden), -1)[..., None] * 2
        hour = torch.cat([guidance, own.flatten(1, 2).mT, lead], dim=-1)
        mixed = functional.gelu(self.guidance_hour(hour) + self.guidance_situation(hidden)[:, None])
        corrections: Tensor = self.guidance_out(torch.cat([mixed, hour], dim=-1))
        return (corrections * guidance[..., -1:] * lead).mT

    def forward(self, batch: Batch) -> Tensor:
        """Rows by pollutants by leads by quantiles, on the log scale."""
        device = self.calendar.device
        given = {
            f.name: torch.as_tensor(getattr(batch, f.name), device=device) for f in fields(batch)
        }
        leads, shapes = given["leads"], given["shapes"]
        has_guidance = self._kept(given["own"], SOURCE_DROPOUT, rows_only=True)
        situation = [
            given["own"] * self._kept(given["own"], DROPOUT / 4),
            given["around"] * self._kept(given["around"], DROPOUT),
            given["weather"] * self._kept(given["weather"], SOURCE_DROPOUT, rows_only=True),
            given["guidance_summary"] * has_guidance,
        ]
        hidden = functional.gelu(self.first(torch.cat(situation, dim=1)))
        hidden = hidden + functional.gelu(self.second(hidden * self._kept(hidden, DROPOUT)))
        hidden = hidden * self._kept(hidden, DROPOUT)
        at_knots = self.weigh(hidden).view(len(hidden), len(POLLUTANTS), self.terms, len(_KNOTS))
        split = [self.sizes.shapes, len(_WIDTH_SHAPES), len(_WIDTH_SHAPES)]
        centre, *sides = (at_knots @ self.knots_to_leads[:, leads - 1]).split(split, dim=2)

        median = (centre * shapes).sum(2) + shapes[:, :, 1] * torch.exp(-leads / 16)
        median = median + (given["calendar"] @ self.calendar.view(CALENDAR_INPUTS, -1)).mT
        width = typical_error(leads).log()
        if self.sizes.guidance:
            guidance = given["guidance"] * has_guidance[..., None]
            level = given["normal"] - median.new_tensor(TYPICAL_LEVEL)[:, None]
            own = torch.cat(
                [torch.stack([median, level], dim=2), shapes[:, :, _CLOCK_SHAPES]], dim=2
            )
            shift, stretch = self._follow_guidance(hidden, guidance, own, leads).chunk(2, dim=1)
            median, width = median + shift, width + stretch
        below, above = (
            torch.exp(width + (side * shapes[:, :, _WIDTH_SHAPES]).sum(2)) for side in sides
        )
        median = median + given["normal"]
        return torch.stack([median - below, median, median + above], dim=-1)


def pinball_loss(quantiles: Tensor, outcomes: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over the outcomes that were measured; NaN ones teach nothing."""
    weights = weights * outcomes.isfinite()
    error = outcomes.nan_to_num()[..., None] - quantiles
    loss = error * (quantiles.new_tensor(_QUANTILES) - (error < 0).float())
    return ((loss @ quantiles.new_tensor([0.5, 1, 0.5])) * weights).sum() / weights.sum().clamp(
        min=1
    )
