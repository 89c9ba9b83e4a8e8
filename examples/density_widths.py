"""Densities from 128 points in the unit square, from spiky to oversmoothed."""

import matplotlib.pyplot as plt
import numpy as np

from softcount import KernelDensity, Mixture, NeighborDensity

truth = Mixture.from_parameters(
    weights=[0.6, 0.4],
    means=[[0.35, 0.62], [0.7, 0.3]],
    covariances=[[[0.012, 0.006], [0.006, 0.012]], [[0.006, -0.002], [-0.002, 0.008]]],
)
drawn = truth.sample(200, random_state=1).to_numpy()
points = drawn[((drawn > 0) & (drawn < 1)).all(axis=1)][:128]

line = np.linspace(0, 1, 101)
square = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)


def surface(model):
    return np.exp(model.score_samples(square)).reshape(len(line), len(line))


def count_peaks(density):
    windows = np.lib.stride_tricks.sliding_window_view(density, (3, 3))
    return int((windows.reshape(-1, 9).argmax(axis=1) == 4).sum())


neighbors = {f"k = {k}": NeighborDensity(k).fit(points) for k in (3, 10, 40)}
kernels = {f"width {w:.2f}": KernelDensity(w).fit(points) for w in (0.02, 0.07, 0.20)}
chosen = {"neighbors": NeighborDensity("cv").fit(points), "kernel": KernelDensity("cv").fit(points)}
best_k, best_widths = chosen["neighbors"].n_neighbors_, chosen["kernel"].bandwidth_
neighbors[f"cross-validated: k = {best_k}"] = chosen["neighbors"]
kernels["cross-validated: {:.3f} × {:.3f}".format(*best_widths)] = chosen["kernel"]

figure, axes = plt.subplots(2, 5, figsize=(15, 6.2), sharex=True, sharey=True, layout="constrained")
true_density = surface(truth)
style = {"origin": "lower", "extent": (0, 1, 0, 1), "vmin": 0, "vmax": 1.3 * true_density.max()}
image = axes[0, 0].imshow(true_density, **style)
axes[0, 0].set_title("the true density")
axes[1, 0].scatter(*points.T, s=8)
axes[1, 0].set(title="128 points", aspect="equal")

peaks, errors = {}, {}
print(f"{'':32}{'peaks':>6}{'squared error':>15}")
for name, models, panels in zip(chosen, (neighbors, kernels), axes[:, 1:], strict=True):
    surfaces = [surface(model) for model in models.values()]
    peaks[name] = [count_peaks(estimate) for estimate in surfaces[:3]]
    errors[name] = [((estimate - true_density) ** 2).mean() for estimate in surfaces[:3]]
    for title, estimate, panel in zip(models, surfaces, panels, strict=True):
        print(f"{title:32}{count_peaks(estimate):6}{((estimate - true_density) ** 2).mean():15.2f}")
        panel.imshow(estimate, **style)
        panel.set_title(title)
figure.colorbar(image, ax=axes, label="density", extend="max", shrink=0.7)
figure.savefig("density_widths.png", dpi=100)
