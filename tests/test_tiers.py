"""CI leaves a group of slow tests out only while nothing that it depends on has changed."""

import pytest
import tiers

NEITHER, BOTH = "not statistical and not notebook", ""
EDITS = {
    "docs/api.md": NEITHER,
    "ppl_models/cli/fit.py": NEITHER,
    "inference/topics/kernels/words.py": BOTH,
    "ppl_models/a_new_layer/part.py": BOTH,
    "tests/planted.py": BOTH,
    "ppl_models/display/plates.py": "not statistical",
    "notebooks/1-quick-start.ipynb": "not statistical",
    "tests/exact/test_posteriors.py": "not notebook",
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_brings_back_the_groups_that_depend_on_it(tmp_path, name):
    (tmp_path / "tests").mkdir()
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("pytest.mark.statistical")
    assert tiers.changed(tmp_path) == BOTH
    tiers.record(tmp_path)
    assert tiers.changed(tmp_path) == NEITHER
    (tmp_path / name).write_text("pytest.mark.statistical  # edited")
    assert tiers.changed(tmp_path) == EDITS[name]
