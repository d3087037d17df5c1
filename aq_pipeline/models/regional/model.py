"""Fitting, updating and running the regional ensemble."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from aq_pipeline.domain.errors import TooLittleDataError
from aq_pipeline.domain.forecaster import LEADS, Forecaster, Learnt
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.time import HORIZON
from aq_pipeline.domain.variables import (
    POLLUTANTS,
    Array,
    from_model_scale,
    to_model_scale,
)
from aq_pipeline.features.city_inputs import INPUT_WEATHER
from aq_pipeline.models.regional.guidance_inputs import GuidanceInputs, guidance_scales
from aq_pipeline.models.regional.inputs import Inputs
from aq_pipeline.models.regional.network import Network, Sizes, pinball_loss, typical_error
from aq_pipeline.models.regional.season import fit_slopes
from aq_pipeline.models.training_loop import (
    Schedule,
    load_weights,
    optimise,
    quick_products,
    repeatable,
    training_device,
    weights_of,
)

# Each member measures anomalies from a normal of this many three-week spans. Short normals follow
# the season and long ones are steadier, so their errors differ more than two seeds' would.
MEMBER_NORMAL_SPANS = (1, 1, 2, 3)
MAX_STEPS = 2000
MAX_EPOCHS = 8
BATCH_ROWS = 256
SITES_PER_HOUR = 8
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.5
MIN_HOURS = 7 * 24
# Bounds memory: the national network keeps its last two years.
MAX_SITE_HOURS = 6_500_000
ISSUES_AT_ONCE = 2048

_POLLUTANT_WEIGHTS = torch.tensor([2, 1, 0.5, 0.5, 0.5, 2])[:, None]
# Each step trains one lead from each of these ranges, which favours the near ones.
_LEAD_EDGES = np.array(
    [1, 2, 3, 4, 6, 9, 13, 17, 21, 25, 31, 37, 43, 49, 57, 65, 73, 97, HORIZON + 1]
)


def _inputs(history: History, first_row: int, centres: Array, spans: int, learnt: Learnt) -> Inputs:
    layout = learnt.parameters
    guidance = GuidanceInputs.prepare(history, first_row, centres, layout["guidance_scales"])
    # A site that is new since the fit takes the last column, which is zero.
    known = pd.Index(layout["sites"]).get_indexer(pd.Index(list(history.columns)))
    slopes = np.pad(learnt.arrays["season_slopes"], ((0, 0), (0, 1), (0, 0)))[:, known]
    return Inputs(history, first_row, centres, spans, slopes, layout["uses_weather"], guidance)


class _Examples:
    """Draws hours at random, and for each a few of the sites that measured something in it."""

    def __init__(self, history: History) -> None:
        usable = history.reported
        recent = np.cumsum(usable.sum(axis=1)[::-1])[::-1] <= MAX_SITE_HOURS
        self.rows = np.flatnonzero(usable.any(axis=1) & recent)[:-1]
        if len(self.rows) < MIN_HOURS:
            raise TooLittleDataError(f"it needs about {MIN_HOURS} hours of data")
        self.centres = np.flatnonzero(usable[self.rows].any(axis=0))
        self.usable = usable[:, self.centres]
        self.count = int(self.usable[self.rows].sum())
        # Centres by hours by pollutants, with blank hours for the leads that pass the end.
        shape = (len(self.centres), len(usable) + HORIZON, len(POLLUTANTS))
        self.logs = np.full(shape, np.nan, np.float32)
        for index, name in enumerate(POLLUTANTS):
            if name in history.measured:
                logs = to_model_scale(name, history.measured[name][:, self.centres])
                self.logs[:, :-HORIZON, index] = logs.T

    def draw(self, random: np.random.Generator) -> tuple[Array, Array, Array]:
        sites = min(SITES_PER_HOUR, len(self.centres))
        rows = random.choice(self.rows, BATCH_ROWS // sites)
        priority = random.random((len(rows), len(self.centres))) - self.usable[rows]

        centre = np.argpartition(priority, sites - 1, axis=1)[:, :sites]
        return rows, centre, random.integers(_LEAD_EDGES[:-1], _LEAD_EDGES[1:])

    def outcomes(self, rows: Array, centre: Array, leads: Array) -> Array:
        outcomes: Array = self.logs[centre[..., None], rows[:, None, None] + leads]
        outcomes[~self.usable[rows[:, None], centre]] = np.nan
        return outcomes.reshape(centre.size, len(leads), -1).mT


def _plan(
    examples: _Examples, layout: dict[str, Any], previous: Learnt | None
) -> tuple[Schedule, int]:
    """The schedule, and the steps of updating since the last full fit (0 for a full fit).

    An update's length follows the share of the data that is new. Updates add up to overfitting,
    so a full fit replaces them once they reach half its length.
    """
    full = min(MAX_STEPS, max(40, MAX_EPOCHS * examples.count // BATCH_ROWS))
    if previous:
        before = previous.parameters
        same_inputs = before["uses_weather"] == layout["uses_weather"]
        same_inputs &= list(before["guidance_scales"]) == list(layout["guidance_scales"])
        new_share = abs(examples.count - before["site_hours"]) / examples.count
        steps = max(full // 50, int(1.5 * full * new_share), 1)
        if same_inputs and (updated := before["update_steps"] + steps) <= full // 2:
            rate = LEARNING_RATE * min(0.5, 2 * steps / full)
            return Schedule(steps, rate, WEIGHT_DECAY), updated
    return Schedule(full, LEARNING_RATE, WEIGHT_DECAY), 0


def _train(
    network: Network, inputs: Inputs, examples: _Examples, schedule: Schedule, seed: int
) -> list[float]:
    random, device = np.random.default_rng([seed, examples.count]), training_device()

    def batch_loss() -> torch.Tensor:
        rows, centre, leads = examples.draw(random)
        weights = _POLLUTANT_WEIGHTS * typical_error(torch.tensor(leads)) ** -0.75
        outcomes = torch.as_tensor(examples.outcomes(rows, centre, leads), device=device)
        return pinball_loss(
            network(inputs.batch(rows, centre, leads)), outcomes, weights.to(device)
        )

    with quick_products():
        return optimise(network.to(device), batch_loss, schedule)["loss"]


class Regional(Forecaster):
    """Trains on every site in the lake, whichever of them are its targets."""

    gives_interval = True

    @classmethod
    def learn(cls, history: History, targets: Sequence[Target], previous: Learnt | None) -> Learnt:
        examples = _Examples(history)
        weather = [history.measured[name] for name in INPUT_WEATHER if name in history.measured]
        layout: dict[str, Any] = {
            "uses_weather": any(
                np.isfinite(values[:, examples.centres]).any() for values in weather
            ),
            "guidance_scales": guidance_scales(history),
            "sites": [history.sites[centre].id for centre in examples.centres],
        }
        schedule, update_steps = _plan(examples, layout, previous)
        if previous and update_steps:
            layout["guidance_scales"] = previous.parameters["guidance_scales"]
        arrays = {"season_slopes": fit_slopes(history, examples.centres)}
        curves = []
        for spans in dict.fromkeys(MEMBER_NORMAL_SPANS):
            inputs = _inputs(
                history, examples.rows[0], examples.centres, spans, Learnt(arrays, layout)
            )
            sizes = Sizes.of(inputs.batch(*examples.draw(np.random.default_rng(0))))
            for member in np.flatnonzero(np.equal(MEMBER_NORMAL_SPANS, spans)).tolist():
                with repeatable(member):
                    network = Network(sizes)
                    if previous and update_steps:
                        load_weights(network, previous.arrays, f"{member}.")
                    curves.append(_train(network, inputs, examples, schedule, member))
                arrays |= weights_of(network, f"{member}.")
            del inputs
        described = {"sizes": asdict(sizes), "normal_spans": list(MEMBER_NORMAL_SPANS)}
        effort = asdict(schedule) | {"update_steps": update_steps, "site_hours": examples.count}
        return Learnt(
            arrays, layout | described | effort | {"curves": {"loss": np.mean(curves, 0).tolist()}}
        )

    @cached_property
    def _members(self) -> dict[int, list[Network]]:
        members: dict[int, list[Network]] = {}
        for member, spans in enumerate(self.learnt.parameters["normal_spans"]):
            network = Network(Sizes(**self.learnt.parameters["sizes"])).eval().requires_grad_(False)
            load_weights(network, self.learnt.arrays, f"{member}.")
            members.setdefault(spans, []).append(network)
        return members

    def forecast(self, history: History, issue_rows: Array) -> Array:
        parameters = self.learnt.parameters
        sites = sorted({target.site for target in self.targets} & history.columns.keys())
        forecast = np.full((len(issue_rows), len(self.targets), len(LEADS), 3), np.nan, np.float32)
        if not sites:
            return forecast
        centres = np.array([history.columns[site] for site in sites])
        logs = np.zeros((len(issue_rows), len(sites), len(POLLUTANTS), len(LEADS), 3), np.float32)
        chunks = np.array_split(
            np.arange(len(issue_rows)), -(-logs[..., 0, 0, 0].size // ISSUES_AT_ONCE)
        )
        with repeatable(0):
            for spans, networks in self._members.items():
                inputs = _inputs(history, issue_rows.min(), centres, spans, self.learnt)
                for chunk in chunks:
                    every_site = np.tile(np.arange(len(sites)), (len(chunk), 1))
                    batch = inputs.batch(issue_rows[chunk], every_site, LEADS)
                    for network in networks:
                        logs[chunk] += network(batch).numpy().reshape(len(chunk), *logs.shape[1:])
        logs /= len(parameters["normal_spans"])
        for index, target in enumerate(self.targets):
            if target.site in history.columns:
                own = logs[:, sites.index(target.site), POLLUTANTS.index(target.pollutant)]
                forecast[:, index] = from_model_scale(target.pollutant, own)
        return forecast
