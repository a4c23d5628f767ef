"""A freelancer's earnings from jobs done, by plain Python loops, logging the cost.

python examples/freelance.py
"""

import random

import linbench

random.seed(0)
x = [random.randint(0, 100) for _ in range(100)]
y = [0.014 * jobs + 0.52 + random.uniform(0, 1) for jobs in x]


def log(snapshot):
    # linbench's cost is half the mean squared error.
    print(f"  step {snapshot.epoch:3}: MSE {2 * snapshot.cost:.6f}")


loops = {"solver": "gd", "backend": "python", "history": 10, "callback": log}

# On x as it stands, the recipe's rate is too large, and a safe one barely moves the intercept.
for alpha in (0.001, 0.0001):
    try:
        fit = linbench.fit(x, y, learning_rate=2 * alpha, epochs=50, standardize=False, **loops)
        print(f"alpha {alpha}:", fit.theta.tolist())
    except linbench.FitError as error:
        print(f"alpha {alpha}: {error}")

# Standardised, which is the default, the same loops reach the answer.
fit = linbench.fit(x, y, learning_rate=0.2, **loops)
print("standardised:", fit.theta.tolist())
print("least squares:", linbench.fit(x, y).theta.tolist())
print("R2:", linbench.score(fit, x, y).r2)
linbench.plot(fit, x, y, "freelance.html", features=["jobs"], target="earnings")
print("wrote freelance.html")
