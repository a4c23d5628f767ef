"""Following an iterative contender epoch by epoch, beside the textbook descents."""

from bisect import bisect_left
from functools import cache
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from linbench.bench.diagnosis.case import Case, Diagnosis, coefficient, sample
from linbench.bench.diagnosis.descent import RAW, UNITS, Descent, Frame, descents
from linbench.bench.diagnosis.precision import is_single
from linbench.bench.diagnosis.probe import STANDING_STILL, Probe
from linbench.bench.diagnosis.state import WARM_START

STEPS = 50
# Each look is a call of its own, which may compile. A wrong step between two shows in the next.
_LOOKS = (1, 2, 3, STEPS)
_RATE = 0.01
_WIDE_GUARD = 0.005  # what adding 1e-3 to each spread does to a step, at most
_HALVED_COLUMNS = 0.26
_MANY_ROWS = 5003  # more than any usual batch
# Rounding adds up over the steps and over the rows of each sum.
_SINGLE = 2 * STEPS * float(np.finfo(np.float32).eps)
_ONLY_ANSWER = "so only its answer is judged"


class Steps(NamedTuple):
    text: str = ""  # completes a sentence that begins with the contender's name
    descent: Descent | None = None  # the one that it follows, or follows until its flaw
    flaw: Diagnosis | None = None  # a fault, whatever it converges to
    misstep: str = ""  # where it leaves the textbook, which may be by design unless it is the flaw
    from_zero: bool = False
    single: bool = False  # whether it computes in float32

    @property
    def plain(self) -> Descent | None:
        """Its descent, if that is a faultless gradient descent, which theory predicts."""
        sound = self.descent and self.descent.method == "gd" and not self.flaw
        return self.descent if sound else None


_UNKNOWN = Steps(f"takes the steps of no descent that linbench knows, {_ONLY_ANSWER}")


def _wrong(descent: Descent, advice: str) -> Steps:
    return Steps(descent=descent, flaw=Diagnosis("wrong step", advice), misstep=advice)


@np.errstate(all="ignore")
def follow(probe: Probe) -> Steps:
    try:
        probe.stand_still(sample(probe.features))
        if (fewest := probe.fewest_epochs) > 1:
            return Steps(f"divides by zero with fewer than {fewest} epochs, {_ONLY_ANSWER}")
        return _Follower(probe).steps()
    except Exception:  # the calls that are judged will raise it too, and say where
        return Steps(f"raised an exception when its steps were followed, {_ONLY_ANSWER}")


class _Follower:
    def __init__(self, probe: Probe) -> None:
        self.probe, self.case = probe, sample(probe.features)
        self.frames = {units: Frame(self.case.X, units) for units in UNITS}
        self.start, self.rate = probe(self.case, STANDING_STILL), _RATE
        usual = self._path(descents()[0], self.rate)[1] - self.start
        if np.linalg.norm(self._after(1) - self.start) > 10 * np.linalg.norm(usual):
            self.rate /= len(self.case.y)  # it may descend a sum
        self.after, self.path = cache(self._after), cache(self._path)
        self.single = is_single(probe, {"epochs": 3, "learning_rate": self.rate})

    def steps(self) -> Steps:
        last = self._after(2)
        start = self.probe(self.case, STANDING_STILL)
        if not np.allclose(start, self.start, atol=1e-20, equal_nan=True):
            if np.allclose(start, last):
                return Steps(flaw=Diagnosis("keeps state", WARM_START))
            return Steps(
                f"starts from another theta in each call, {_ONLY_ANSWER}; to have its steps "
                "followed, start from zero or give its random generator a seed"
            )
        best = min(descents(), key=self._worst)
        if self._worst(best) > self._bound(best):
            found = self._miscounted() or self._rescaled() or self._departure()
        elif self._takes_batches(best):
            found = Steps(f"steps on batches of rows, {_ONLY_ANSWER}")
        else:
            found = Steps(f"takes the textbook's steps: {best}", best)
        return found._replace(from_zero=bool(np.abs(self.start).max() < 1e-20), single=self.single)

    def _bound(self, descent: Descent) -> float:
        return max(descent.allowance, _SINGLE * self.single)

    def _has_own_units(self, ratios: np.ndarray) -> bool:
        """Whether its first step, in these ratios to the textbook's, suits rescaled columns."""
        scaled = (descent for descent in descents() if descent.units != RAW)
        if min(self._worst(descent, (1,)) for descent in scaled) <= _WIDE_GUARD:
            return True
        # Dividing X by a constant shortens every slope's step alike, as dividing by n twice does.
        by_rows = np.isclose(ratios[1] * len(self.case.y), [0.5, 1, 2], rtol=0.01).any()
        alike = np.allclose(ratios[1:], ratios[1], rtol=0.01, atol=0)
        return bool(alike and 0 < ratios[1] <= _HALVED_COLUMNS and not by_rows)

    def _first_moves(
        self, descent: Descent, case: Case, rate: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its own first move on this case, and the textbook's."""
        frame, once = Frame(case.X, descent.units), {"epochs": 1, "learning_rate": rate}
        start, first = (frame.inside(self.probe(case, one)) for one in (STANDING_STILL, once))
        return first - start, next(descent.iterates(frame, case.y, start, rate)) - start

    def _takes_batches(self, descent: Descent) -> bool:
        """One batch may have held the whole sample."""
        rate = self.rate * descent.factor(len(self.case.y)) / descent.factor(_MANY_ROWS)
        move, right = self._first_moves(descent, sample(self.probe.features, _MANY_ROWS), rate)
        return bool(np.abs(move - right).max() > 0.01 * np.abs(right).max())

    def _adapts(self, descent: Descent) -> bool:
        """Whether the lengths of its steps suit the data, as with a preconditioner or clipping."""
        other = self.case._replace(X=self.case.X**3, y=4 * self.case.y)
        # At a far smaller rate, one coefficient's move has no effect on the next one's.
        rate = self.rate / 30
        here, there = (np.divide(*self._first_moves(descent, c, rate)) for c in (self.case, other))
        return not np.allclose(here, there, rtol=0.05, atol=0.01)

    def _after(self, epochs: int, case: Case | None = None) -> np.ndarray:
        return self.probe(case or self.case, {"epochs": epochs, "learning_rate": self.rate})

    def _path(self, descent: Descent, rate: float) -> list[np.ndarray]:
        """In the descent's units, from step 0."""
        frame = self.frames[descent.units]
        start = frame.inside(self.start)
        return [start, *islice(descent.iterates(frame, self.case.y, start, rate), STEPS + 1)]

    def _own(self, descent: Descent, step: int) -> np.ndarray:
        return self.frames[descent.units].inside(self.after(step) if step else self.start)

    def _errors(self, descent: Descent, step: int, shift: int = 0, times: float = 1) -> np.ndarray:
        right = self.path(descent, self.rate * times)[step + shift]
        errors = np.abs(self._own(descent, step) - right) / np.abs(right).max()
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)

    def _worst(
        self, descent: Descent, looks: tuple[int, ...] = _LOOKS, shift: int = 0, times: float = 1
    ) -> float:
        return max(float(self._errors(descent, step, shift, times).max()) for step in looks)

    def _miscounted(self) -> Steps | None:
        for descent in descents():
            for shift, amount in ((-1, "fewer"), (1, "more")):
                if self._worst(descent, _LOOKS[1:], shift) <= self._bound(descent):
                    advice = f"it takes one step {amount} than `epochs`: look at its loop's range"
                    return _wrong(descent, advice)
        return None

    def _rescaled(self) -> Steps | None:
        """Gradient descent, but for one factor in every step."""
        for units in UNITS:
            descent = descents()[0]._replace(units=units)
            start, first = self.path(descent, self.rate)[:2]
            move, right = self._own(descent, 1) - start, first - start
            times = float(move @ right / (right @ right))
            if abs(times) > 1e-3 and self._worst(descent, times=times) <= self._bound(descent):
                text = (
                    "it climbs the cost from step 1: subtract the gradient, do not add it"
                    if times < 0
                    else f"its steps are {times:.4g} times as long as the textbook's from step 1, "
                    f"with {len(self.case.y)} rows and {len(start)} coefficients: the gradient is "
                    "the sum over the rows, divided by their number or by half of it"
                )
                return _UNKNOWN if times > 0 and self._adapts(descent) else _wrong(descent, text)
        return None

    def _departure(self) -> Steps:
        # Other methods have too many forms for a likeness in part to prove a fault.
        descent = max((one for one in descents() if one.method in ("gd", "cd")), key=self._likeness)
        if not self._likeness(descent)[0]:
            return _UNKNOWN

        def is_wrong(step: int) -> bool:
            return bool(self._errors(descent, step).max() > self._bound(descent))

        seen = next(step for step in _LOOKS if is_wrong(step))
        step = bisect_left(range(seen), True, 1, key=is_wrong)
        path = self.path(descent, self.rate)
        move, right = self._own(descent, step) - path[step - 1], path[step] - path[step - 1]
        near = self._bound(descent) * np.abs(path[step]).max()
        index = int(np.argmax(~(np.abs(move - right) <= near)))
        if step == 1 and self._reorders(descent):
            return Steps(f"updates its coefficients in turn, in its own order, {_ONLY_ANSWER}")
        hint = self._blind_spot(descent, index) if step == 1 else ""
        if step > 1:
            last = path[step - 1] - path[step - 2]
            if np.abs(move - right - last).max() <= 2 * near:
                hint = "each gradient is added to the one before: look for a missing zero_grad()"
            elif _is_mix(move, right, last, 2 * near):
                return Steps(f"descends with a momentum or a changing rate, {_ONLY_ANSWER}")
        text = (
            f"at step {step} {coefficient(index)} moves by {move[index]:.6g}, "
            f"not by {right[index]:.6g}{'; ' if hint else ''}{hint}"
        )
        if step == 1 and not hint and (self._has_own_units(move / right) or self._adapts(descent)):
            return _UNKNOWN._replace(misstep=text)
        return _wrong(descent, text)

    def _reorders(self, descent: Descent) -> bool:
        """Whether its first step is a sweep in any order, with the slopes apart or together."""
        A, y = self.frames[descent.units].design, self.case.y
        start, first = self._own(descent, 0), self._own(descent, 1)
        rate, slopes = self.rate * descent.factor(len(y)) / len(y), slice(1, None)
        orders: list[tuple[int | slice, ...]] = [(0, slopes), (slopes, 0)]
        orders += permutations(range(len(start)))
        for order in orders:
            theta = start.copy()
            for part in order:
                theta[part] -= rate * (A @ theta - y) @ A[:, part]
            if np.abs(theta - first).max() <= self._bound(descent) * np.abs(theta).max():
                return True
        return False

    def _likeness(self, descent: Descent) -> tuple[int, int]:
        """How many coefficients move, and rightly, in the first step; and in the others."""
        start, first = self.path(descent, self.rate)[:2]
        bound = self._bound(descent)
        moves = np.abs(first - start) > 100 * bound * np.abs(first).max()
        first_right, *later = (self._errors(descent, step) <= bound for step in _LOOKS)
        return int((moves & first_right).sum()), int(np.sum(later))

    def _blind_spot(self, descent: Descent, index: int) -> str:
        """What this coefficient's first step should depend on, and does not."""
        # Beside so small a y, no gradient is clipped.
        quiet = self.case._replace(y=self.case.y / 1000)
        other = self.case
        if index:
            other = quiet._replace(X=quiet.X.copy())
            other.X[:, index - 1] = quiet.X[::-1, index - 1]
        one, two = (self._first_moves(descent, c, self.rate)[0][index] for c in (quiet, other))
        if not one:
            return ""
        if not abs(one - two) <= 1e-3 * abs(one):
            return ""
        if index:
            return f"its gradient does not use its own column, X[:, {index - 1}]: look at the index"
        return "its gradient does not use y: it should be the mean of prediction - y"


def _is_mix(move: np.ndarray, right: np.ndarray, last: np.ndarray, near: float) -> bool:
    """Whether `move` is some of the textbook's, and a share of the move before."""
    if not np.isfinite(move).all():
        return False
    for parts in [right], [right, last]:
        shares = np.linalg.lstsq(np.transpose(parts), move)[0]
        if np.abs(shares @ parts - move).max() <= near:
            return bool(shares[0] > 0.01 and np.all(np.abs(shares[1:]) <= 1))
    return False
