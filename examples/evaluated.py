"""Descend until the cost is low enough, judge the fit on unseen rows, and ask scikit-learn.

python examples/evaluated.py [TABLE]    (the target last; generated if not given)
"""

import sys

import numpy as np
from sklearn.linear_model import LinearRegression

import linbench
from linbench.model.tables import read_dataset

if len(sys.argv) > 1:
    table = read_dataset(sys.argv[1])
    X, y = table.X, table.y
else:
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (200, 2))
    y = 3 + X @ [2.0, -1.0] + random.normal(0, 1, 200)

X_train, y_train, X_test, y_test = linbench.hold_out(X, y, test_size=0.2)

# The recipe descends the mean squared error, and linbench half of it.
alpha = 0.01
steps = {"solver": "gd", "learning_rate": 2 * alpha, "epochs": 1000}
fit = linbench.fit(X_train, y_train, history=5, **steps)
print("1000 steps:", fit.theta.tolist())

threshold = 1.01 * fit.history[-1].cost
early = linbench.fit(X_train, y_train, stop_cost=threshold, **steps)
print("steps to come within 1% of that cost:", early.epochs)

peer = LinearRegression().fit(X_train, y_train)
print("scikit-learn:", [float(peer.intercept_), *peer.coef_.tolist()])

for name, model in (("linbench", fit), ("scikit-learn", peer)):
    scores = linbench.metrics(y_test, model.predict(X_test))
    print(f"{name} on held-out rows (MSE, RMSE, R2):", [scores.mse, scores.rmse, scores.r2])

print("cross-validated RMSE:", linbench.cross_validate(X_train, y_train, folds=5).best.mean.rmse)
linbench.plot(fit, X_train, y_train, "evaluated.html")
print("wrote evaluated.html")
