"""Time this project and its peers, and rewrite docs/performance.md. It needs the extra `bench`.

`python -m benchmarks.speed FOLDER`, on an otherwise idle Linux machine with two cores or more.
"""

from benchmarks import pages

SECTIONS = (
    "waiting",
    "other_sizes",
    "sweeps",
    "loops",
    "releases",
    "peers",
    "covariates",
    "deriving",
    "mixtures",
    "scale",
    "reading",
    "applying",
    "exporting",
    "stopping",
    "checking",
)

if __name__ == "__main__":
    pages.main("benchmarks.timings", SECTIONS, "performance.md", on_request=["gpu"])
