"""Backends for the tests, each numpy's with one fault. They arrive through entry points."""

import numpy as np

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.solvers.iterative.state import CONVERGED


class Sound(NumpyBackend):
    design = ArrayBackend.design  # so that every gradient goes through `mean_gradient`


class ColumnZero(Sound):
    def column_dot(self, design, column, residual):
        return super().column_dot(design, 0, residual)


class XForY(Sound):
    def mean_gradient(self, x, y, rows, theta):
        gradient, loss = super().mean_gradient(x, y, rows, theta)
        gradient[0] = (x @ theta - x[:, 1] - 1).sum() / rows
        return gradient, loss


class FixedSteps(Sound):
    def advance(self, program, design, constants, state):
        state = super().advance(
            program, design, constants._replace(until=min(constants.until, 5000)), state
        )
        return state._replace(status=CONVERGED) if state.epoch == 5000 else state


class SplitIntercept(Sound):
    """A separate bias learns beside the column of ones, and theta leaves it out."""

    def design(self, data, layout):
        self.bias = 0.3
        return super().design(data, layout)

    def mean_gradient(self, x, y, rows, theta):
        gradient, loss = super().mean_gradient(x, y - self.bias, rows, theta)
        self.bias -= 0.01 * gradient[0]
        return gradient, loss


class Shrunk(Sound):
    def advance(self, program, design, constants, state):
        state = super().advance(program, design, constants, state)
        return state._replace(theta=0.9 * state.theta)


class NotANumber(Sound):
    def mean_gradient(self, x, y, rows, theta):
        gradient, loss = super().mean_gradient(x, y, rows, theta)
        return gradient * np.nan, loss


class WrongShape(Sound):
    def advance(self, program, design, constants, state):
        state = super().advance(program, design, constants, state)
        return state._replace(theta=state.theta[1:])


class SinglePrecision(Sound):
    def design(self, data, layout):
        return super().design(data, layout._replace(dtype="float32"))


class Overwrites(Sound):
    def design(self, data, layout):
        design = super().design(data, layout)
        data.y[:] = 0
        return design


class LateSlip(Sound):
    def advance(self, program, design, constants, state):
        if state.epoch == 36:
            constants = constants._replace(own=1.001 * constants.own)
        return super().advance(program, design, constants, state)
