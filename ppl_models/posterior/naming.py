"""Names that people give to topics."""

from collections.abc import Mapping

from ppl_models import arguments
from ppl_models.errors import InputError, warn
from ppl_models.posterior import recurrence
from ppl_models.posterior.posterior import Posterior


def with_names_added(posterior: Posterior, names: object) -> dict[int, str]:
    """Check new names for topics, and return them together with those given earlier."""
    if posterior.axis is None:
        raise InputError("only topics and subtopics can be named, and this model has neither")
    if not isinstance(names, Mapping):
        raise InputError('names must map topic numbers to names, such as {3: "baking"}')
    n_topics = posterior.means.sizes[posterior.axis]
    all_names = dict(posterior.topic_names)
    for number, name in names.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of topic {number!r} must be a text, not {name!r}")
        topic = arguments.whole_number("a topic's number", number, least=0, most=n_topics - 1)
        all_names[topic] = name

    # A topic without a name is shown by its number, so a name such as "3" may clash too.
    shown = [all_names.get(topic, str(topic)) for topic in range(n_topics)]
    for name in all_names.values():
        if shown.count(name) > 1:
            raise InputError(f"two topics would be shown as {name!r}; give each a name of its own")
    return all_names


def carried(earlier: Posterior, later: Posterior) -> dict[int, str]:
    """Carry the names of a fit's topics over to the same fit after it was resumed.

    Another chain may now be the best, and the best chain numbers the topics. So each name goes to
    the topic that matches its old one, or is dropped if that match is poor. Topics with keywords
    keep their places, and so their names.
    """
    n_fixed = len(earlier.permutable[earlier.axis or ""].fixed)
    kept = {topic: name for topic, name in earlier.topic_names.items() if topic < n_fixed}
    if len(kept) == len(earlier.topic_names):
        return kept
    before, after = (each.mean(each.word_variable or "")[n_fixed:] for each in (earlier, later))
    matches = recurrence.matched(before, after)
    dropped = []
    for topic, name in earlier.topic_names.items():
        if topic in range(n_fixed):
            continue
        pair = matches.iloc[topic - n_fixed]
        if pair["overlap"] < recurrence.SIMILAR_OVERLAP:
            dropped.append(name)
        else:
            kept[int(pair["match"])] = name
    if dropped:
        listed = ", ".join(dropped)
        warn(f"No topic is still like those named {listed}, so these names are dropped.")
    return kept
