"""Five kinds of candy bag, and limes drawn one after another (Russell and Norvig, chapter 20)."""

import matplotlib.pyplot as plt
import numpy as np

from softcount import Hypotheses

LIME_SHARES = np.array([0, 0.25, 0.5, 0.75, 1])
BAGS = {f"{share:.0%} lime": {"cherry": 1 - share, "lime": share} for share in LIME_SHARES}

bags = Hypotheses(BAGS, prior=[0.1, 0.2, 0.4, 0.2, 0.1])
flat = Hypotheses(BAGS)
next_lime = {"bayes": [], "map": []}
map_bags, shortest, ml_bags, flat_map_bags = [], [], [], []
print("limes  P(next is lime)  MAP bag    its description in bits")
for limes in range(11):
    if limes:
        bags.update("lime")
        flat.update("lime")
    for estimate, probabilities in next_lime.items():
        probabilities.append(bags.predict_proba("lime", estimate=estimate)[0])
    bits = bags.description_length_
    map_bags.append(bags.map_)
    shortest.append(bags.hypotheses_[bits.argmin()])
    ml_bags.append(bags.ml_)
    flat_map_bags.append(flat.map_)
    print(f"{limes:5}  {next_lime['bayes'][-1]:15.5f}  {bags.map_:9}  {bits.min():.2f}")
print("Posterior after 3 limes:", bags.path_[3].round(5))
print("ML equals MAP under a flat prior:", ml_bags == flat_map_bags)

# Each rule allows some numbers and forbids the rest, and a shorter rule has a higher prior.
RULES = {"small": {1, 2, 3, 4}, "even": {2, 4, 6, 8}, "a power of two": {1, 2, 4, 8}}
lengths = np.array([1, 2, 3])  # in bits
rules = Hypotheses(
    {name: dict.fromkeys(allowed, 1 / 4) for name, allowed in RULES.items()},
    prior=2.0**-lengths / (2.0**-lengths).sum(),
)
simplest = [rules.update(number).map_ for number in (2, 8, 1)]
print("The simplest consistent rule after 2, 8 and 1:", simplest)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(bags.path_, marker="o", label=bags.hypotheses_)
left.set(xlabel="limes drawn", ylabel="posterior probability", title="Which bag is it?")
right.plot(next_lime["bayes"], marker="o", label="Bayesian")
right.plot(next_lime["map"], marker="s", linestyle="--", label="MAP")
right.set(xlabel="limes drawn", ylabel="probability", title="Is the next candy lime?")
left.legend(loc="upper left")
right.legend()
figure.savefig("candy_bags.png")
