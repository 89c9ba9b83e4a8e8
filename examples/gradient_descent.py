"""Gradient descent on all the rows, on mini-batches of 256, and on one row at a time."""

import matplotlib.pyplot as plt
import numpy as np

from softcount import LinearGaussian, SoftcountError, gradient_descent

random = np.random.default_rng(0)
X = random.normal(size=(2000, 3)) @ [[1, 0.6, 0], [0, 1, 0.6], [0, 0, 1]]
y = 2 + X @ [3, -2, 1] + random.normal(size=2000)

exact = LinearGaussian().fit(X, y)
solvers = {"full batch": "gd", "mini-batch of 256": "minibatch", "one row at a time": "sgd"}
fits = {
    name: LinearGaussian(solver=solver, max_iter=100, tol=0).fit(X, y)
    for name, solver in solvers.items()
}
for name, model in {"closed form": exact, **fits}.items():
    print(f"{name:18}", np.append(model.intercept_, model.coef_).round(4))


# The same loss, written out. Without `gradient`, differences stand in for it.
def loss(weights, X, y):
    return (weights[0] + X @ weights[1:] - y) ** 2


def gradient(weights, X, y):
    errors = weights[0] + X @ weights[1:] - y
    return 2 * np.append(errors.sum(), errors @ X)


def steps(learning_rate, max_iter, **options):
    options |= {"learning_rate": learning_rate, "max_iter": max_iter, "tol": 0}
    return gradient_descent(loss, np.zeros(4), X, y, **options)


analytic, numerical = steps(0.2, 100, gradient=gradient), steps(0.2, 100)
print("analytic gradient ", analytic.parameters_.round(4))
print("numerical gradient", numerical.parameters_.round(4))

curves = {
    "too small: 0.005": steps(0.005, 30).history_,
    "right: 0.2": analytic.history_[:31],
    "too large: 0.53": steps(0.53, 30).history_,
}
try:
    LinearGaussian(solver="gd", learning_rate=2).fit(X, y)
except SoftcountError as error:
    refusal = error
    print(refusal)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, model in fits.items():
    left.semilogy(model.history_[:41] - exact.sigma_**2, label=name)
left.set(xlabel="epoch", ylabel="loss above the closed form's", title="Three solvers")
for name, history in curves.items():
    right.semilogy(history, label=name)
right.set(xlabel="step", ylabel="mean squared error", title="Three step sizes")
left.legend()
right.legend()
figure.savefig("gradient_descent.png")
