"""Every public name has a NumPy-style docstring that is complete, and whose examples run."""

import ast
import dataclasses
import doctest
import inspect
import re
import sys
import textwrap
import typing

import pytest
from numpydoc.docscrape import NumpyDocString

import ppl_models
from ppl_models import datasets

PACKAGES = ("ppl_models", "inference")
NEED_AN_EXAMPLE = (
    "CTM",
    "Corpus.from_texts",
    "Fit.resume",
    "Fit.save",
    "Fit.top_words",
    "Model.fit",
    "Model.simulate",
    "MultinomialMixture",
    "NCTM",
    "Sampler",
    "SemiSupervisedNB",
    "SubtopicMixture",
    "TextClassifier",
    "agreement",
    "check",
    "choose_topics",
    "compare",
    "function_words",
    "geweke",
    "load",
    "read_corpus",
)


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] in PACKAGES


def function_of(member):
    """The plain function behind a method or a property, or None for any other attribute."""
    for wrapped in ("__func__", "fget", "func"):
        member = getattr(member, wrapped, member)
    return member if inspect.isfunction(member) else None


def classes_named_in(annotation, module):
    """Our own classes in an annotation, such as `Fit`, `list[Fit]` or `"Fit"`."""
    if isinstance(annotation, str):
        annotation = getattr(sys.modules[module], annotation, None)
    if inspect.isclass(annotation) and is_ours(annotation):
        return [annotation]
    return [cls for part in typing.get_args(annotation) for cls in classes_named_in(part, module)]


def public_names():
    """What the package exports, the classes that those hand back, and all of their members.

    Each is given with the class that it belongs to, if any. An inherited member is listed once.
    """
    waiting = [getattr(ppl_models, name) for name in ppl_models.__all__ if name != "datasets"]
    waiting += [
        function
        for name, function in inspect.getmembers(datasets, inspect.isfunction)
        if function.__module__ == datasets.__name__ and not name.startswith("_")
    ]
    found = {}

    def add_function(function, member, owner):
        found[function] = function.__qualname__, member, owner
        returned = inspect.signature(function).return_annotation
        waiting.extend(classes_named_in(returned, function.__module__))

    while waiting:
        thing = waiting.pop()
        if thing in found:
            continue
        if not inspect.isclass(thing):
            add_function(thing, thing, None)
            continue
        found[thing] = thing.__name__, thing, None
        if hasattr(thing, "fit_type"):
            waiting.append(thing.fit_type)
        for owner in filter(is_ours, thing.__mro__):
            for name, member in vars(owner).items():
                function = function_of(member)
                if function and is_ours(function) and not name.startswith("_"):
                    add_function(function, member, owner)
    return sorted(found.values(), key=lambda entry: entry[0])


def docstring_of(thing, owner):
    """A method may inherit its docstring. A class may not, nor keep one that Python wrote."""
    if owner is not None:
        name = function_of(thing).__name__
        versions = (function_of(vars(base).get(name)) for base in owner.__mro__ if is_ours(base))
        return next((inspect.cleandoc(f.__doc__) for f in versions if f and f.__doc__), "")
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{thing.__name__}(") else text


def parameters_of(thing):
    """Those that a user passes. Users never construct a protocol, or a class of results."""
    if inspect.isclass(thing):
        is_result = thing.__name__ not in ppl_models.__all__
        if is_result or getattr(thing, "_is_protocol", False) or issubclass(thing, Warning):
            return {}
    signature = inspect.signature(thing if inspect.isclass(thing) else function_of(thing))
    return {n: p for n, p in signature.parameters.items() if n not in ("self", "cls")}


def states_default(type_line, default):
    """As `default=4`. Only None and a default that has no short spelling may be `optional`."""
    if default is inspect.Parameter.empty:
        return True
    if not isinstance(default, str | int | float | tuple):
        return bool(re.search("optional|default", type_line))
    spelled = re.search(r"default=(.+)", type_line)
    return bool(spelled) and ast.literal_eval(spelled[1]) == default


def faults(thing, owner=None):
    """What is missing from the docstring of a class, function, method or property."""
    text = docstring_of(thing, owner)
    if not text:
        return ["has no docstring"]
    sections, found = NumpyDocString(text), []
    entries = {
        name.strip().lstrip("*"): entry
        for entry in [*sections["Parameters"], *sections["Other Parameters"]]
        for name in entry.name.split(",")
    }
    parameters = parameters_of(thing)
    found += [f"describes {n}, which is no parameter" for n in entries if n not in parameters]
    for name, parameter in parameters.items():
        if name not in entries or not entries[name].desc:
            found.append(f"does not describe the parameter {name}")
        elif not states_default(entries[name].type, parameter.default):
            found.append(f"does not give the default of {name}, {parameter.default!r}")
    if inspect.isfunction(thing) or isinstance(thing, classmethod | staticmethod):
        returns = inspect.signature(function_of(thing)).return_annotation
        if returns is not None and not (sections["Returns"] or sections["Yields"]):
            found.append("does not say what it returns")
    return found


PUBLIC = public_names()
WITH_EXAMPLES = {
    name: text
    for name, thing, _ in PUBLIC
    if ">>>" in (text := textwrap.dedent((function_of(thing) or thing).__doc__ or ""))
}


@pytest.mark.parametrize(("name", "thing", "owner"), PUBLIC, ids=[entry[0] for entry in PUBLIC])
def test_a_public_name_has_a_complete_docstring(name, thing, owner):
    assert faults(thing, owner) == []


def test_the_public_names_include_what_users_are_handed():
    names = {name for name, *_ in PUBLIC}
    assert {"TopicFit.suggest_tags", "Verdict", "Story.plot", "Corpus.split", "bookmarks"} <= names


def test_each_kind_of_omission_is_noticed():
    def undocumented(): ...

    def careless(given, forgotten, size=3) -> int:
        """Do something.

        Parameters
        ----------
        given : int
            A number.
        size : int, default=4
            Another.
        removed : int
            A third.
        """

    @dataclasses.dataclass
    class Bare:
        field: int

    assert faults(undocumented) == faults(Bare) == ["has no docstring"]
    assert faults(careless) == [
        "describes removed, which is no parameter",
        "does not describe the parameter forgotten",
        "does not give the default of size, 3",
        "does not say what it returns",
    ]


def test_the_main_names_have_an_example():
    assert set(NEED_AN_EXAMPLE) - set(WITH_EXAMPLES) == set()


@pytest.mark.long
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_runs_alone_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(WITH_EXAMPLES[name], {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
