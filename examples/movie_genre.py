"""A hidden genre, and two reviewers who share one table: one step of EM.

After the "Learning I" lecture of IIT Delhi's COL333.
"""

import matplotlib.pyplot as plt
import numpy as np

from softcount import BayesNet

ratings = {"first": [2, 1], "second": [2, 2]}
shape = {
    "structure": "genre -> first, second",
    "hidden": {"genre": ["comedy", "drama"]},
    "tied": [["first", "second"]],
}
table = {"comedy": {1: 0.4, 2: 0.6}, "drama": {1: 0.6, 2: 0.4}}
start = BayesNet.from_parameters(
    **shape, probabilities={"genre": [0.5, 0.5], "first": table, "second": table}
)
comedy = start.predict_proba(ratings, "genre")[:, 0]
print("E-step, P(comedy) for each film:", comedy.round(4))

network = BayesNet(**shape, estimate="ml", max_iter=1, tol=0).fit(ratings, start=start)
print("M-step:", network.table("genre"), network.table("first"), sep="\n")

questions = {
    "P(comedy)": ("genre", {}, "comedy"),
    "P(2 | comedy)": ("first", {"genre": "comedy"}, 2),
    "P(2 | drama)": ("first", {"genre": "drama"}, 2),
}
figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
for shift, name, model in (-0.2, "start", start), (0.2, "after one step", network):
    heights = [model.query(node, given)[level] for node, given, level in questions.values()]
    axes.bar_label(axes.bar(np.arange(3) + shift, heights, 0.4, label=name), fmt="%.2f")
axes.set_xticks(range(3), questions)
axes.set(ylabel="probability", ylim=(0, 1), title="A hidden genre, and its ratings")
axes.legend(frameon=False)
figure.savefig("movie_genre.png", dpi=120)
