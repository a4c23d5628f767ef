"""One way to call functions, estimators and their classes."""

import copy
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any

from linbench.errors import InputError

SCHEDULE = ("epochs", "learning_rate")
PENALTIES = ("l1", "l2")
_REQUIRED = Parameter.empty


class Caller(ABC):
    setup: Callable[..., Any] | None = None

    def __init__(self, given: dict[str, Any], defaults: dict[str, Any]) -> None:
        self.given = given
        self.iterative = all(name in defaults for name in SCHEDULE)
        values = defaults | given
        names = SCHEDULE if self.iterative else ()
        self.schedule = {name: values[name] for name in names if values[name] is not _REQUIRED}
        self.penalties = tuple(name for name in PENALTIES if name in defaults and name not in given)
        self.supplied = dict.fromkeys((*given, *names, *self.penalties))

    @abstractmethod
    def ready(self, X: Any, y: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
        """Do all that is not timed, and return the rest."""


class _Function(Caller):
    def __init__(self, function: Any, name: str, given: dict[str, Any], setup: Any) -> None:
        super().__init__(given, _defaults(function))
        self.function, self.setup = function, setup
        _require_call(function, f"{name}(X, y)", 2, self.supplied)

    def ready(self, X: Any, y: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
        if self.setup:
            data = self.setup(X, y)
            if not isinstance(data, tuple | list) or len(data) != 2:
                raise TypeError(f"setup(X, y) must return X and y, not a {type(data).__name__}")
            X, y = data
            _wait_for_devices(data)
        return partial(self.function, X, y, **self.given | keywords)


class _Estimator(Caller):
    """Every call fits a new one."""

    def __init__(self, estimator: Any, name: str, given: dict[str, Any]) -> None:
        self.estimator, self.is_class = estimator, isinstance(estimator, type)
        settings = _defaults(estimator if self.is_class else type(estimator))
        if not self.is_class:
            settings = {key: getattr(estimator, key) for key in settings if hasattr(estimator, key)}
        of_fit = _defaults(estimator.fit)
        super().__init__(given, of_fit | settings)
        self.for_fit = of_fit.keys() - settings.keys()
        wanted = {key: None for key in self.supplied if key not in self.for_fit}
        if self.is_class:
            _require_call(estimator, f"{name}()", 0, wanted)
        elif not hasattr(estimator, "set_params") and (unknown := wanted.keys() - settings.keys()):
            raise InputError(f"{name} has no parameter named {min(unknown)!r}")

    def ready(self, X: Any, y: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
        keywords = self.given | keywords
        for_fit = {key: keywords.pop(key) for key in self.for_fit & keywords.keys()}
        model = self.estimator(**keywords) if self.is_class else self._copy(keywords)

        def fitted() -> Any:
            returned = model.fit(X, y, **for_fit)
            readable = hasattr(model, "predict") or hasattr(model, "coef_")
            return model if readable or returned is None else returned

        return fitted

    def _copy(self, settings: dict[str, Any]) -> Any:
        if hasattr(self.estimator, "__sklearn_clone__"):
            return self.estimator.__sklearn_clone__().set_params(**settings)
        model = copy.deepcopy(self.estimator)
        for name, value in settings.items():
            setattr(model, name, value)
        return model


def caller_of(target: Any, name: str, given: dict[str, Any]) -> Caller:
    setup = getattr(target, "setup", None)
    while isinstance(target, partial) and not target.args:
        target, given = target.func, target.keywords | given
        setup = setup or getattr(target, "setup", None)
    if hasattr(target, "fit"):
        return _Estimator(target, name, given)
    return _Function(target, name, given, setup)


def _defaults(function: Any) -> dict[str, Any]:
    """Each parameter that can be given by name, with its default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # compiled code may not tell
        return {}
    by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {one.name: one.default for one in parameters if one.kind in by_name}


def _require_call(function: Any, shown: str, positional: int, keywords: dict[str, Any]) -> None:
    try:
        # A decorator may supply some of the parameters of the function that it wraps.
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*[None] * positional, **keywords)
    except TypeError as error:
        advice = (
            ". Give it a default, or a value as in FILE.py:fit(name=1). linbench supplies only "
            "l1, l2, and the pair epochs and learning_rate"
        )
        missing = str(error).startswith("missing")
        raise InputError(f"cannot call {shown}: {error}{advice if missing else ''}") from None


def _wait_for_devices(data: Any) -> None:
    """Or a transfer that is still under way would be timed."""
    if jax := sys.modules.get("jax"):
        jax.block_until_ready(data)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
