"""One timed default fit, as a script that imports only what a user would.

In `python one_fit.py TASK RESULT`, both files are pickles. The clock runs from a corpus in memory
to the fit, with compiling included.
"""

import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import ppl_models


def main(task_file: str, result_file: str) -> None:
    warnings.simplefilter("ignore")
    task = pickle.loads(Path(task_file).read_bytes())
    train, test = (ppl_models.Corpus.from_tokens(**task[part]) for part in ("train", "test"))
    if task["copies"] > 1:
        train = train[np.tile(np.arange(len(train)), task["copies"])]
    model = getattr(ppl_models, task["model"])(task["topics"])

    began = time.perf_counter()
    fit = model.fit(train, seed=task["seed"], progress=False)
    seconds = time.perf_counter() - began

    status = Path("/proc/self/status").read_text()
    peak_gigabytes = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    result = seconds, fit.mean("topic_word"), fit.perplexity(test), peak_gigabytes
    Path(result_file).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
