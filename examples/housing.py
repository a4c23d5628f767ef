"""Pick a feature from a correlation heat map, then watch batch descent move the line.

python examples/housing.py [TABLE]    (house prices last; the bundled diabetes data if not given)
"""

import sys

import numpy as np

import linbench
from linbench.model import plots
from linbench.model.tables import read_dataset

if len(sys.argv) > 1:
    table = read_dataset(sys.argv[1])
    X, y, features, target = table.X, table.y, table.features, table.target
    alpha = 0.047
else:
    from sklearn.datasets import load_diabetes

    diabetes = load_diabetes()
    X, y, features, target = diabetes.data, diabetes.target, diabetes.feature_names, "progression"
    alpha = 0.3  # these columns are far smaller than a count of rooms

best = np.argmax([abs(np.corrcoef(column, y)[0, 1]) for column in X.T])
x, name = X[:, best], features[best]
print("feature:", name)

fit = linbench.fit(
    x, y, solver="gd", learning_rate=alpha, epochs=4001, standardize=False, history=1000
)
print(f"alpha {alpha}:", fit.theta.tolist())
print("RMSE:", linbench.score(fit, x, y).rmse)
# A fixed number of steps stops short of the answer.
print("least squares:", linbench.fit(x, y).theta.tolist())

figures = [plots.heat_map(X, y, features, target), plots.descent(fit, x, y, [name], target)]
plots.save(figures, "housing.png", f"{target} from {name}")
print("wrote housing.png")
