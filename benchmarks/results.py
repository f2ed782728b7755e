"""Rerun every experiment, and rewrite docs/results.md: `python -m benchmarks.results FOLDER`."""

from benchmarks import pages

SECTIONS = (
    "textbook_em",
    "classifier",
    "labeling",
    "short_texts",
    "clusters",
    "subtopics",
    "subtopic_factors",
    "annealing",
    "noise_tags",
    "tag_prediction",
    "topics",
    "planted_topics",
    "small_corpora",
    "effects",
    "keywords",
)

if __name__ == "__main__":
    pages.main("benchmarks.experiments", SECTIONS, "results.md")
