"""A run that an earlier release left unfinished carries on, when the same call is made again."""

import shutil
from pathlib import Path

import pytest
import xarray as xr

from ppl_models import NCTM, Corpus, load

CORPUS = Corpus.from_tokens(
    [list(text) for text in ("aabab", "abbba", "cddcd", "ccddc", "adbca", "bbaac")],
    tags=[["x"], ["x", "z"], ["y"], ["y", "z"], [], ["x"]],
)
OPTIONS = {"chains": 2, "warmup": 24, "draws": 6, "start": "merged", "learn_priors": True}


@pytest.mark.long
@pytest.mark.parametrize("kept", ["format2/checkpoint.nc", "format3/searching.nc"])
def test_it_ends_with_the_draws_of_an_unbroken_run(kept, tmp_path):
    """One was stopped in its warmup, after learning its priors, and the other in its search."""
    checkpoint = shutil.copy(Path(__file__).parent / kept, tmp_path / "run.nc")
    earlier = load(checkpoint)
    assert earlier.stop_reason == "interrupted"
    assert earlier.history.size or earlier.posterior.search_states

    unbroken = NCTM(2).fit(CORPUS, progress=False, **OPTIONS)
    carried_on = NCTM(2).fit(CORPUS, progress=False, checkpoint=checkpoint, **OPTIONS)
    xr.testing.assert_allclose(carried_on.history, unbroken.history)
    xr.testing.assert_allclose(carried_on.posterior.draws, unbroken.posterior.draws)
