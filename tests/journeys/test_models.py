"""Fit, and then load, resume, report and apply: for every model and for the classifier."""

import json
import re

import pandas as pd
import pytest

MODELS = {
    "mixture": "",
    "subtopic": "",
    "lda": "--topics 4",
    "ctm": "--topics 4",
    "nctm": "--topics 4",
}
NEW = pd.DataFrame({"text": ["bake the bread dough in the oven", "laptop keyboard and battery"]})

RESUME = """
from ppl_models import load
load("fit.nc").resume(draws=10).save("longer.nc")
"""
REPORT = """
import json
from ppl_models import load
first, longer = load("fit.nc"), load("longer.nc")
longer.to_html("longer.html")
print(json.dumps([first.history.values.tolist(), longer.history.values.tolist()]))
"""


def test_these_are_all_the_models_of_the_command(user):
    listed = re.search(r"\{(mixture[\w,]*)\}", user.types("ppl-models fit --help"))
    assert set(listed[1].split(",")) == set(MODELS)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_is_fitted_resumed_reported_and_applied(user, bookmarks, model):
    user.saves(bookmarks, "old.csv")
    user.saves(NEW, "new.csv")
    user.types(f"ppl-models fit {model} old.csv {MODELS[model]} --draws 20 --out fit.nc")
    user.runs(RESUME)

    first, longer = json.loads(user.runs(REPORT))
    assert [chain[:-10] for chain in longer] == first
    assert "<img" in (user.folder / "longer.html").read_text("utf-8")

    user.types("ppl-models apply longer.nc new.csv --out filled.csv")
    filled = user.opens("filled.csv")
    assert filled["text"].tolist() == NEW["text"].tolist()
    if "ctm" in model:
        assert "food" in filled["suggested_tags"][0].split("; ")[:2]
        assert "gadgets" in filled["suggested_tags"][1].split("; ")[:2]
    elif model == "lda":
        assert filled["main_topic"][0] != filled["main_topic"][1]
    else:
        assert filled["predicted_label"].tolist() == ["food", "gadgets"]


def test_the_classifier_is_fitted_loaded_and_applied_to_the_columns_of_training(user, bookmarks):
    def as_mail(table):
        return table.assign(subject=table["text"], text="see above")

    user.saves(as_mail(bookmarks), "old.xlsx")
    user.saves(as_mail(NEW), "new.xlsx")
    user.types(
        "ppl-models classify old.xlsx --text subject --text text --out a.csv --save model.nc"
    )
    assert set(user.opens("a.csv")["predicted_label"]) == {"food", "gadgets"}

    script = f"from ppl_models import load; print(*load('model.nc').predict({list(NEW['text'])}))"
    assert user.runs(script).split() == ["food", "gadgets"]

    user.types("ppl-models apply model.nc new.xlsx --out b.csv")
    assert user.opens("b.csv")["predicted_label"].tolist() == ["food", "gadgets"]
