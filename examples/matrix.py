"""Vectorised descent from a random start. The same calls take any number of features.

python examples/matrix.py
"""

import numpy as np

import linbench

random = np.random.RandomState(42)
X = 2 * random.rand(100, 1)
y = 4 + 3 * X + random.randn(100, 1)

# The recipe descends the mean squared error, and linbench half of it.
alpha = 0.01
steps = {"solver": "gd", "learning_rate": 2 * alpha, "epochs": 1000, "standardize": False}
fit = linbench.fit(X, y, start="random", history=10, **steps)
print(f"alpha {alpha}:", fit.theta.tolist())
print("least squares:", linbench.fit(X, y).theta.tolist())
print("MSE:", linbench.score(fit, X, y).mse)
print("predictions at 0 and 2:", fit.predict([[0], [2]]).tolist())
linbench.plot(fit, X, y, "matrix.svg")
print("wrote matrix.svg")
