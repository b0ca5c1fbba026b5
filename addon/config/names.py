"""Finds the name that a person meant, or advises the nearest one."""

import difflib
import re
from collections.abc import Collection

_PLAIN_WORD = re.compile(r"[A-Za-z_ ]{1,24}\d?")  # Anything else may be a key, and is never shown.


def find_name(typed: str, names: Collection[str], kind: str) -> str:
    """Return the one of `names` that was typed, whatever its letter case and separators, or raise ValueError."""
    same = same_name(typed, names)
    if same is not None:
        return same

    problem = f"unknown {kind}"
    if _PLAIN_WORD.fullmatch(typed):
        problem += f" `{typed}`"
    near = nearest_name(typed, names)
    if near:
        raise ValueError(f"{problem}; did you mean `{near}`?")
    raise ValueError(f"{problem}; use one of: {', '.join(names)}")


def same_name(typed: str, names: Collection[str]) -> str | None:
    if typed in names:
        return typed
    return {_simplify(name): name for name in names}.get(_simplify(typed))


def nearest_name(typed: str, names: Collection[str]) -> str | None:
    by_simple_form = {_simplify(name): name for name in names}
    simple = _simplify(typed)
    near = difflib.get_close_matches(simple, by_simple_form, n=1, cutoff=0.7)
    if not near:
        near = [form for form in by_simple_form if simple in form]
    if len(near) == 1:
        return by_simple_form[near[0]]
    return None


def _simplify(name: str) -> str:
    return re.sub(r"[\s._-]", "", name).lower()
