"""Digits from on/off pixels: why smoothing is needed, how much, and what shapes add.

python digits.py [MNIST.csv]

Without a file these are scikit-learn's 8 × 8 digits. A file has square images with intensities
up to 255, one to a row, and a column `label`.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy import ndimage
from sklearn.datasets import load_digits

from softcount import NaiveBayes, evaluate, select

paths = sys.argv[1:]
if paths:
    table = pl.read_csv(paths[0])
    labels, on = table["label"].to_numpy(), table.drop("label").to_numpy() > 255 / 2
else:
    digits = load_digits()
    labels, on = digits.target, digits.data > 16 / 2
side = round(on.shape[1] ** 0.5)
pixels = pl.DataFrame(on, [f"pixel_{at}" for at in range(side * side)], orient="row")


def shape_of(image):
    """A loop is a patch of background that the ink cuts off from the border."""
    rows, columns = np.nonzero(image)
    aspect = (np.ptp(columns) + 1) / (np.ptp(rows) + 1)
    return {
        "components": ndimage.label(image, np.ones((3, 3)))[1],
        "loops": ndimage.label(~np.pad(image, 1))[1] - 1,
        "aspect": "narrow" if aspect < 0.45 else "medium" if aspect < 0.7 else "wide",
    }


shapes = pl.DataFrame([shape_of(image) for image in on.reshape(-1, side, side)])
turn = np.arange(len(labels)) % 5
pixels = pixels.with_columns(label=labels)
both = pixels.hstack(shapes)

# Under maximum likelihood, one pixel that a class never showed rules that class out.
plain = NaiveBayes(columns="category", estimate="ml").fit(pixels.filter(turn > 1), "label")
smooth = NaiveBayes(columns="category", smoothing=1).fit(pixels.filter(turn > 1), "label")
ruled_out = {
    name: int(np.isinf(model.score_samples(pixels.filter(turn == 1), "label")).sum())
    for name, model in {"maximum likelihood": plain, "smoothing": smooth}.items()
}
print(f"Validation images whose own class has probability 0: {ruled_out}\n")

# The validation set makes every choice: k, and whether to use the shapes.
grid = {"smoothing": [0.001, 0.01, 0.1, 1, 10, 100]}
choices, errors = {}, {}
for name, data in {"pixels": pixels, "pixels and shapes": both}.items():
    train, validation = data.filter(turn > 1), data.filter(turn == 1)
    choices[name] = select(smooth, train, grid, "label", validation=validation)
    errors[name] = choices[name].table_["held_out"].min()
    print(f"From {name}:\n{choices[name]}\n")

# The test set is used once.
best = choices[min(errors, key=errors.get)].best_
result = evaluate(best, both.filter(turn == 0))
print(result)

figure, panels = plt.subplots(2, 5, figsize=(9, 4), layout="constrained")
is_on = pl.col("column").str.starts_with("pixel_") & (pl.col("level") == "True")
lit = {(d, c): p for d, c, p in best.parameters().filter(is_on)["state", "column", "value"].rows()}
for digit, panel in zip(best.classes_, panels.flat, strict=True):
    probabilities = [lit.get((digit, f"pixel_{at}"), 0) for at in range(side * side)]
    picture = panel.imshow(np.reshape(probabilities, (side, side)), cmap="Greys", vmin=0, vmax=1)
    panel.set(title=str(digit), xticks=[], yticks=[])
figure.colorbar(picture, ax=panels, label="P(pixel is on | digit)", shrink=0.8)
figure.savefig("digits.png", dpi=120)
