"""
Tuning δ: likelihood against size
=================================

:class:`~skdensity_trees.RPTDensity` ignores a dependence that holds less than a share δ of the
largest possible information. A larger δ gives a smaller model. This example measures what that
costs, on 150 rows of the breast cancer data: few rows for 30 measurements.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import RepeatedKFold, cross_validate

from skdensity_trees import RPTDensity

X = load_breast_cancer(as_frame=True).data.sample(150, random_state=0)
folds = RepeatedKFold(n_splits=5, n_repeats=3, random_state=0)


def evaluate(delta):
    density = RPTDensity(delta=delta, random_state=0)
    runs = cross_validate(density, X, cv=folds, return_estimator=True)
    return {
        "score": runs["test_score"].mean(),
        "size": np.mean([fitted.size_ for fitted in runs["estimator"]]),
    }


deltas = np.logspace(-5, 0, 21)
curve = pd.DataFrame(map(evaluate, deltas), index=deltas)
best = curve["score"].idxmax()
default = evaluate("auto")

for name, result in {'"auto"': default, f"{best:.3f}": curve.loc[best]}.items():
    print(f"δ = {name:>6}: {result['score']:.2f} nats a row, {result['size']:.0f} numbers stored")

# %%
# The curve is a plateau, a slight rise and a cliff. A small δ does little harm, because smoothing
# and held-out checks already guard against overfitting. The best δ gains only a fraction of a
# nat over the default, but with a third fewer numbers. A few times further on, real dependences
# are cut and the likelihood falls fast.
#
# So tune δ mainly for a smaller model, on a log scale, and when in doubt err on the low side.

figure, (top, bottom) = plt.subplots(2, figsize=(7.5, 6), sharex=True, layout="constrained")
for axis, column in ((top, "score"), (bottom, "size")):
    axis.semilogx(curve[column], marker="o")
    axis.axhline(default[column], color="gray", linestyle=":", label='δ = "auto"')
    axis.axvline(best, color="C1", linestyle="--", label=f"best δ = {best:.3f}")
top.set(ylabel="held-out log-likelihood\n(nats a row)")
zoom = top.inset_axes((0.1, 0.14, 0.45, 0.55))
zoom.semilogx(curve.loc[curve["score"] > default["score"] - 0.5, "score"], marker=".")
zoom.axhline(default["score"], color="gray", linestyle=":")
zoom.text(0.04, 0.82, "the plateau, magnified", transform=zoom.transAxes, fontsize="small")
zoom.tick_params(labelsize="small")
bottom.legend(loc="lower left")
bottom.set(xlabel="δ", ylabel="numbers stored", ylim=0)
plt.show()
