import numpy as np
import pytest

from aq_pipeline.domain.forecaster import LEADS
from aq_pipeline.domain.history import Target
from aq_pipeline.domain.time import LEAD_BANDS
from aq_pipeline.evaluation.selection import choose_champions
from aq_pipeline.models.record import record_rows
from aq_pipeline_tests.samples import history_of, simulated

HISTORY = history_of(simulated(170, gaps=0))
ROWS = record_rows(HISTORY)
TARGET = Target("beijing", "pm25")
TRUTH = np.nan_to_num(HISTORY.outcomes(TARGET, ROWS, LEADS))


def choice(incumbent=None, **errors):
    records = {name: (TRUTH + error)[..., None].repeat(3, -1) for name, error in errors.items()}
    incumbents = {TARGET: ((incumbent,),) * len(LEAD_BANDS)} if incumbent else {}
    return choose_champions(HISTORY, HISTORY.times[ROWS], {TARGET: records}, incumbents)[
        TARGET
    ].choice


def test_the_choice_is_by_band_of_leads():
    chosen = choice(persistence=9, near=np.where(LEADS <= 24, 1, 8), far=4)
    assert chosen == (("near",),) * 3 + (("far",),) * 3


def test_opposite_errors_are_blended():
    assert set(choice(persistence=9, high=3, low=-3)) == {("high", "low")}


@pytest.mark.parametrize("challenger", [6, np.nan])
def test_a_challenger_that_is_worse_or_unscored_never_wins(challenger):
    assert set(choice("held", persistence=9, held=5, new=challenger)) == {("held",)}


def test_a_challenger_cannot_win_on_a_few_easy_rows():
    few = np.where(np.arange(len(ROWS)) < 20, 0, np.nan)[:, None]
    assert set(choice("held", persistence=9, held=5, new=few)) == {("held",)}


def test_noise_does_not_unseat_the_incumbent_but_a_clear_gain_does():
    noise = np.random.default_rng(0).uniform(-4, 4, (len(ROWS), 1))
    lucky = 4.9 + noise - noise[:90].mean()
    assert set(choice("held", persistence=9, held=5, new=lucky)) == {("held",)}
    assert set(choice("held", persistence=9, held=5, new=4)) == {("new",)}


def test_persistence_is_the_floor():
    assert set(choice("held", persistence=5, held=5.01)) == {("persistence",)}
    assert set(choice(persistence=np.nan, new=np.nan)) == {("persistence",)}
