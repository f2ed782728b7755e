"""The summed-out program of a story that has been read, for NUTS and SVI."""

import numpyro
from jax import Array

from inference.derived import running
from inference.derived.reading import Reading
from inference.derived.refusals import refusal
from inference.derived.summing import Summing, all_cells
from inference.derived.survey import Survey
from inference.programs.densities import Site
from inference.programs.tag_likelihood import MAX_TAGS
from inference.programs.tracing import Program


class _OnlyContinuous(numpyro.primitives.Messenger):
    """A handler that lets a story draw its continuous sites, and hides its other ones."""

    def __init__(self, story: Survey) -> None:
        super().__init__(story.program)
        self._choices = story.choices
        self.drawn: dict[str, Array] = {}

    def process_message(self, site: Site) -> None:
        if site["type"] == "deterministic":  # It may depend on a site that is summed out.
            site["stop"] = True
        elif site["type"] == "sample" and site["name"] in self._choices:
            site["stop"] = True
            if not site["is_observed"]:
                site["value"] = running.placeholder(site)

    def postprocess_message(self, site: Site) -> None:
        if site["type"] == "sample":
            self.drawn[site["name"]] = site["value"]


def summed_out(reading: Reading) -> Program:
    """A program with the story's own priors, and one factor for the likelihood of all documents."""
    story = reading.survey
    summing = Summing(reading)
    if summing.pointer and summing.most_tags() > MAX_TAGS:
        reason = f"reads topic_shares {summing.most_tags()} times in one document"
        advice = 'Fit by method="gibbs" or "em", which take any number.'
        raise refusal(summing.pointer, f"{reason}, and {MAX_TAGS} can be summed out", advice)

    def program() -> None:
        priors = _OnlyContinuous(story)
        priors()
        tables = {name: table.as_rows(priors.drawn[name]) for name, table in story.tables.items()}
        batch = summing.whole()
        read = batch.read(all_cells(reading, tables))
        numpyro.factor("documents", summing.by_document(read, batch))

    return program
