"""Saving and restoring whatever a sampler's state holds besides its assignments.

`sampler.init(key, assignments)` rebuilds most of a state, such as its tables of counts. It cannot
rebuild a hyperparameter that the sampler draws, or a step size that it adapts. Those parts are
found by comparing the real state with the rebuilt one, so a sampler need not declare them.

A state may be any nesting of named tuples, dataclasses, plain objects, mappings, lists and tuples.
Only numbers and arrays are saved, since opening a file must never run code.
"""

import copy
import dataclasses
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

Path = tuple[str, ...]  # the fields, keys or positions that lead to a value

LOST = "lost"  # the kind of a part that is no number or array, and so cannot be saved


class NoSuchPartError(LookupError):
    """A saved part has no place in the state, so the sampler has been changed since."""


class Part(NamedTuple):
    """One value in a state.

    Its `kind` is "jax", "numpy", "python" (a number or a list), "tuple", "key:" and the name of a
    JAX key's generator, or `LOST`. It comes back as that kind, because a float32 array and a
    Python float of the same value lead to different draws.
    """

    path: Path
    kind: str
    value: np.ndarray


def differing_parts(state: PyTree, rebuilt: PyTree, path: Path = ()) -> Iterator[Part]:
    """The parts of `state` that `rebuilt` lacks, or has with other values."""
    if state is rebuilt:
        return
    part = _as_part(path, state)
    if part is not None:
        other = _as_part(path, rebuilt)
        if other is None or not np.array_equal(part.value, other.value):
            yield part
        return
    children, rebuilt_children = _children(state), _children(rebuilt)
    if not children:
        if not callable(state) and not _plainly_equal(state, rebuilt):
            yield Part(path, LOST, np.zeros(0))
        return
    for name, child in children.items():
        if name in rebuilt_children:
            yield from differing_parts(child, rebuilt_children[name], (*path, name))
        elif not _plainly_equal(child, 0):  # a dictionary of counts keeps those that fell to 0
            yield Part((*path, name), LOST, np.zeros(0))


def with_parts(state: PyTree, parts: Iterable[Part]) -> PyTree:
    """A copy of the state with these parts put in. Lost parts stay as the state has them."""
    for part in parts:
        if part.kind != LOST:
            state = _replaced(state, part.path, _as_value(part))
    return state


def _as_part(path: Path, value: object) -> Part | None:
    """A number, an array or a list of numbers as a part. Anything else gives None."""
    if isinstance(value, jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            kind = f"key:{jax.random.key_impl(value)}"
            return Part(path, kind, np.array(jax.random.key_data(value)))
        return Part(path, "jax", np.array(value))
    if isinstance(value, np.ndarray | np.generic):
        kind = "numpy"
    elif isinstance(value, numbers.Real):
        kind = "python"
    elif isinstance(value, list | tuple) and _is_plain_row_of_numbers(value):
        kind = "python" if isinstance(value, list) else "tuple"
    else:
        return None
    array = np.array(value)
    return Part(path, kind, array) if array.dtype.kind in "biuf" else None


def _is_plain_row_of_numbers(row: list | tuple) -> bool:
    """Such a row is saved as one array, so that it may grow. A named tuple is not one."""
    types = set(map(type, row))
    is_of_one_type = len(types) == 1 and issubclass(types.pop(), numbers.Real)
    return is_of_one_type and type(row) in (list, tuple)


def _as_value(part: Part) -> object:
    if part.kind == "python":
        return part.value.tolist()
    if part.kind == "tuple":
        return tuple(part.value.tolist())
    if part.kind == "numpy":
        return part.value.copy()[()]  # a scalar, if the array has no axes
    if part.kind == "jax":
        with jax.enable_x64(True):  # so that it keeps its precision
            return jax.numpy.asarray(part.value)
    words = jax.numpy.asarray(part.value)
    return jax.random.wrap_key_data(words, impl=part.kind.removeprefix("key:"))


def _plainly_equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # an array was compared, entry by entry
        return False


def _children(node: Any) -> dict[str, object]:
    """What a container holds, by name. Anything else holds nothing."""
    if isinstance(node, Mapping):
        return {str(key): child for key, child in node.items()}
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node, strict=True))
    if isinstance(node, list | tuple):
        return {str(position): child for position, child in enumerate(node)}
    if callable(node):
        return {}
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    slots = {name: getattr(node, name, None) for name in getattr(node, "__slots__", ())}
    return slots | getattr(node, "__dict__", {})


def _replaced(node: Any, path: Path, value: object) -> PyTree:
    """A copy of a container with `value` at the end of the path. The container is not changed."""
    if not path:
        return value
    name, children = path[0], _children(node)
    if name not in children:
        raise NoSuchPartError(name)
    child = _replaced(children[name], path[1:], value)
    if isinstance(node, Mapping):
        mapping = copy.copy(node) if isinstance(node, dict) else dict(node)
        mapping[next(key for key in node if str(key) == name)] = child
        return mapping
    if isinstance(node, list | tuple):
        items = (children | {name: child}).values()
        container: Any = type(node)
        return container(*items) if hasattr(node, "_fields") else container(items)
    changed = copy.copy(node)
    object.__setattr__(changed, name, child)  # which also works on a frozen dataclass
    return changed
