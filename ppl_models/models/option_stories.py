"""What `prevalence`, `keywords` and Gamma priors add to the story that a topic model tells."""

import dataclasses

from inference.textbook import hyperparameters
from ppl_models.arguments import GammaPrior
from ppl_models.display.story import Story, source_of
from ppl_models.models.concentrations import TopicPriors, concentrations, fixed_or_drawn
from ppl_models.schema import describe


def with_options(plain: Story, model: TopicPriors) -> Story:
    """The story with the words, equations and source code of the model's options added."""
    sentences = []
    first_equations = []
    equations = plain.equations
    for name in ("alpha", "beta"):
        if isinstance(prior := getattr(model, name), GammaPrior):
            sentences.append(f"The concentration {name} is unknown, and has a prior of its own.")
            first_equations.append(f"{name} ~ {prior}")
    if model.prevalence:
        sentences.append(
            f"A document's covariates x, from the formula `{model.prevalence}`, raise or lower its "
            "prior for each topic (Mimno and McCallum 2008)."
        )
        first_equations.append(f"coefficient[c, k] ~ Normal(0, {model.coefficient_scale:g})")
        by_document = "Dirichlet(alpha * exp(x[d] @ coefficient))"
        equations = [line.replace("Dirichlet(alpha)", by_document) for line in equations]
    if model.keywords:
        sentences.append("A keyword has extra weight in the prior of its own topic.")
        by_topic = "Dirichlet(beta + keyword_weight[k])"
        equations = [line.replace("Dirichlet(beta)", by_topic) for line in equations]

    sampler = plain.textbook
    if sampler and first_equations:
        sampler += f"\n\n{source_of([hyperparameters])}"
    return dataclasses.replace(
        plain,
        title=describe(model),
        text=f"{plain.text}\n\n{' '.join(sentences)}",
        equations=first_equations + equations,
        source=f"{source_of([fixed_or_drawn, concentrations])}\n\n{plain.source}",
        textbook=sampler,
    )
