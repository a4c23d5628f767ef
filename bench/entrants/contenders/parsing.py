"""From texts and Python objects to contenders. None of their code runs."""

import ast
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from linbench.bench.entrants.contenders import objects
from linbench.bench.entrants.contenders.contender import FROM_PYTHON, Contender, find_module
from linbench.errors import InputError

_TEXT = re.compile(r"(?P<where>.+?):(?P<name>[^\W\d]\w*(?:\.\w+)*)\s*(?P<call>\(.*\))?", re.DOTALL)
_FORMS = "FILE.py:FUNCTION or MODULE:FUNCTION, with any parameters as in mine.py:fit(block=64)"


def parse_all(
    items: Iterable[Any], taken: Iterable[str] = (), *, l1: float = 0.0, l2: float = 0.0
) -> list[Contender]:
    """Contenders with distinct names: the function's own, or FILE.FUNCTION where that clashes."""
    contenders = list(dict.fromkeys(one for item in items for one in _parse(item)))
    used = set(taken)
    uses = Counter([*used, *(contender.name for contender in contenders)])
    named = []
    for contender in contenders:
        home = contender.path.stem if contender.path else contender.module
        clashes = home and uses[contender.name] > 1
        name = stem = f"{home}.{contender.name}" if clashes else contender.name
        copies = 1
        while name in used:
            copies += 1
            name = f"{stem}-{copies}"
        used.add(name)
        named.append(replace(contender, name=name, l1=l1, l2=l2))
    return named


def split_file(text: str) -> tuple[str | None, str]:
    """A contender's file, if it names one, and the rest: together they are `text` again."""
    parts = None if text.startswith(FROM_PYTHON) else _TEXT.fullmatch(text)
    if not parts or _is_module(parts["where"]):
        return None, text
    return parts["where"], text[parts.end("where") :]


def _is_module(where: str) -> bool:
    return not where.endswith(".py") and all(part.isidentifier() for part in where.split("."))


def _parse(item: Any) -> Iterable[Contender]:
    if isinstance(item, Contender):
        return [item]
    if isinstance(item, str | os.PathLike):
        return _from_text(os.fspath(item))
    if not callable(item) and not hasattr(item, "fit"):
        raise InputError(
            f"a contender is a function, an estimator or a text, not {type(item).__name__}"
        )
    name = objects.name_of(item)
    folders = tuple(os.path.abspath(folder) for folder in sys.path)
    pickled, defined_in = objects.pickled(item, name), objects.file_of(item)
    return [
        Contender(name, attribute=name, pickled=pickled, defined_in=defined_in, folders=folders)
    ]


def _from_text(text: str) -> Iterator[Contender]:
    if text.startswith(FROM_PYTHON):
        raise InputError(
            f"{text.removeprefix(FROM_PYTHON)} was given as a Python object, which a session does "
            "not store: give it to linbench.run again, or name it as FILE.py:FUNCTION"
        )
    parts = _TEXT.fullmatch(text)
    if not parts:
        raise InputError(f"a contender is written {_FORMS}, not {text!r}")
    where, name = parts["where"], parts["name"]
    found = _in_module(where, name) if _is_module(where) else _in_file(where, name)
    for parameters in _combinations(parts["call"] or "()"):
        one = replace(found, parameters=parameters)
        yield replace(one, name=one.call)


def _in_module(module: str, name: str) -> Contender:
    folders = (os.getcwd(),)
    if not find_module(module, folders):
        raise InputError(
            f"the contender's module {module} is neither installed nor in the current folder"
        )
    return Contender(name, module=module, attribute=name, folders=folders)


def _in_file(file: str, name: str) -> Contender:
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"the contender's file {file} does not exist")
    source = path.read_bytes()
    if name.partition(".")[0].encode() not in source and b"import *" not in source:
        raise InputError(f"{file} has no function named {name!r}")
    return Contender(name, path=path.resolve(), attribute=name)


def _combinations(brackets: str) -> Iterator[tuple[tuple[str, str], ...]]:
    """Each choice of one value from every list, as pairs of a name and a literal."""
    try:
        call = ast.parse(f"f{brackets}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError
        choices = {}
        for keyword in call.keywords:
            ast.literal_eval(keyword.value)
            values = keyword.value.elts if isinstance(keyword.value, ast.List) else [keyword.value]
            if not keyword.arg or keyword.arg in choices or not values:
                raise ValueError
            choices[keyword.arg] = [(keyword.arg, ast.unparse(value)) for value in values]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"a contender's parameters are written (name=value, other=[value, value]), each name "
            f"once, with literals such as 64, 1e-3, True or 'text' for values, not {brackets}"
        ) from None
    return product(*choices.values())
