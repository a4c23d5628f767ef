"""Salary from years of experience, by descent on one coordinate at a time.

python examples/salary.py [TABLE]    (a table of experience and salary; generated if not given)
"""

import sys

import numpy as np

import linbench
from linbench.model.tables import read_dataset

if len(sys.argv) > 1:
    table = read_dataset(sys.argv[1])
    X, y = table.X, table.y
else:
    random = np.random.default_rng(0)
    X = random.uniform(1, 10.5, (30, 1)).round(1)
    y = 26_000 + 9_400 * X[:, 0] + random.normal(0, 5_500, 30)

exact = linbench.fit(X, y)
print("least squares:", exact.theta.tolist())

for alpha in (0.001, 0.01):
    # The recipe descends half the sum of squares, and linbench half their mean.
    rate = len(y) * alpha
    try:
        fit = linbench.fit(
            X, y, solver="cd", learning_rate=rate, epochs=300, standardize=False, history=1
        )
    except linbench.FitError as error:
        print(f"alpha {alpha}: {error}")
        continue
    print(f"alpha {alpha}:", fit.theta.tolist())
    print("RMSE:", linbench.score(fit, X, y).rmse)
    linbench.plot(fit, X, y, "salary.html", features=["years of experience"], target="salary")
    print("wrote salary.html")
