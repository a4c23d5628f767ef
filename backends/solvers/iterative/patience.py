"""How many epochs a run gets, and whether its pace says that they would be wasted."""

import math

import numpy as np

from linbench.backends.solvers.iterative.method import Setup, Tuning

_FEWEST_EPOCHS, _MOST_EPOCHS = 10_000, 2_000_000
_EPOCHS_BEFORE_FINISHING = 100
# A run is expected to shrink its error by this many powers of e.
_E_FOLDS = 25
_SOONEST_LOOK = 128
NEVER = 2**62


class Patience:
    """It looks at a run each time the epochs have doubled, at `next_look`."""

    def __init__(self, setup: Setup, tuning: Tuning) -> None:
        self.settings, self.greatest, self.tuning = setup.problem.settings, setup.greatest, tuning
        self.limit, self.next_look = 0, self._first_look(setup)
        self._shortfalls: list[float] = []
        # Finishing on wide data takes a QR factorisation, which costs about half an epoch a row.
        rows = setup.problem.moments.rows if setup.problem.size > setup.problem.moments.rows else 0
        self._before_finishing = max(_EPOCHS_BEFORE_FINISHING, rows // 2)
        self.allow_for(setup.least)

    def _expected_epochs(self, least: float) -> float:
        if not least > 0:
            return math.inf
        rate, e_fold = self.settings.learning_rate, self.greatest / least
        e_fold = max(e_fold**self.tuning.condition_power, 1 / rate / least if rate else 0)
        return min(_E_FOLDS * e_fold, self.tuning.most_needed)

    def _first_look(self, setup: Setup) -> int:
        settings, expected = self.settings, self._expected_epochs(setup.least) / setup.batches
        # Under l1 or a bound a run can drift at one pace, and then end at once.
        if settings.nonsmooth or (settings.epochs, settings.max_epochs) != (None, None):
            return NEVER
        if not expected < _MOST_EPOCHS:
            expected = 0.0
        elif self.tuning.noisy and settings.learning_rate is None:
            return NEVER  # a falling rate gets there in the end, though not steadily
        # An even number, as batches are walked in pairs of epochs.
        return 2 * max(_SOONEST_LOOK // 2, int(max(expected, self.tuning.swings_for) / 4))

    def allow_for(self, least: float) -> None:
        """Raise the limit to what this least curvature calls for."""
        settings = self.settings
        if settings.finishes_directly:
            self.limit = min(settings.max_epochs or NEVER, self._before_finishing)
        elif settings.epochs is not None:
            self.limit = settings.epochs
        else:
            self.limit = max(self.limit, settings.max_epochs or self._room(least))

    def _room(self, least: float) -> int:
        """Enough for the conditioning, but only a short try where no run could finish."""
        settings, expected = self.settings, self._expected_epochs(least)
        if not expected < _MOST_EPOCHS:
            return _FEWEST_EPOCHS
        if self.tuning.noisy:
            return int(min(_MOST_EPOCHS, 100 * (expected + _FEWEST_EPOCHS / 4)))
        if self.greatest / least * np.finfo(settings.dtype).eps > settings.tolerance:
            # Rounding may stall the run short of `tol`, so it gets only what exact steps need.
            expected *= max(0.0, -math.log(settings.tolerance)) / _E_FOLDS
            return int(expected + _FEWEST_EPOCHS)
        return int(min(_MOST_EPOCHS, 4 * expected + _FEWEST_EPOCHS))

    def is_hopeless(self, shortfall: float) -> bool:
        """`shortfall` is how many times too large the error is at `next_look`."""
        epoch, self.next_look = self.next_look, 2 * self.next_look
        self._shortfalls.append(shortfall)
        if len(self._shortfalls) < 3 or shortfall <= 1:
            return False
        *earlier, previous, latest = self._shortfalls
        if self.tuning.swings_for:
            return not min(previous, latest) < min(earlier)
        if not latest < previous:
            return True
        return epoch / 2 * math.log(latest) / math.log(previous / latest) > 2 * self.limit
