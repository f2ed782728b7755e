"""CI leaves a group of slow tests out only while nothing that it depends on has changed."""

import pytest
import tiers

EVERY_GROUP = {"statistical"}
EDITS = {
    "benchmarks/speed.py": set(),
    "docs/models/ctm.md": set(),
    "ppl_models/cli/fit.py": set(),
    "ppl_models/display/plates.py": set(),
    "tests/exact/test_posteriors.py": EVERY_GROUP,
    "inference/topics/kernels/words.py": EVERY_GROUP,
    "ppl_models/a_new_layer/part.py": EVERY_GROUP,
    "tests/planted.py": EVERY_GROUP,
}


def groups_to_run(root):
    return {group for group in EVERY_GROUP if f"not {group}" not in tiers.changed(root)}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_brings_back_the_groups_that_depend_on_it(tmp_path, name):
    content = "pytest.mark." + "statistical"  # in two parts, or this file would count as marked
    (tmp_path / "tests").mkdir()
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    assert groups_to_run(tmp_path) == EVERY_GROUP
    tiers.record(tmp_path)
    assert groups_to_run(tmp_path) == set()
    (tmp_path / name).write_text(f"{content}  # edited")
    assert groups_to_run(tmp_path) == EDITS[name]
