"""Names that people give to topics."""

from collections.abc import Mapping

from ppl_models import arguments
from ppl_models.errors import InputError, warn
from ppl_models.posterior import recurrence
from ppl_models.posterior.posterior import Posterior


def added(posterior: Posterior, names: object) -> dict[int, str]:
    """The names so far and these, checked."""
    if posterior.axis is None:
        raise InputError("only topics and subtopics can be named, and this model has neither")
    if not isinstance(names, Mapping):
        raise InputError('names must map topic numbers to names, such as {3: "baking"}')
    found, last = dict(posterior.topic_names), posterior.means.sizes[posterior.axis] - 1
    for number, name in names.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of topic {number!r} must be a text, not {name!r}")
        found[arguments.whole_number("a topic's number", number, least=0, most=last)] = name
    shown = [found.get(k, str(k)) for k in range(last + 1)]
    if twice := [name for name in found.values() if shown.count(name) > 1]:
        raise InputError(f"two topics would be shown as {twice[0]!r}; give each a name of its own")
    return found


def carried(earlier: Posterior, later: Posterior) -> dict[int, str]:
    """The names after resuming, when another chain may be the best, and so number the topics."""
    table = recurrence.matched(earlier.word_table(), later.word_table())
    pairs = {name: table.iloc[k] for k, name in earlier.topic_names.items()}
    lost = [name for name, pair in pairs.items() if pair["overlap"] < recurrence.SIMILAR]
    if lost:
        warn(f"No topic is still like those named {', '.join(lost)}, so these names are dropped.")
    return {int(pair["match"]): name for name, pair in pairs.items() if name not in lost}
