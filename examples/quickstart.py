"""
Quickstart
==========

Compare the strategies on scikit-learn's handwritten digits, tune the number of trees, and draw
new digits.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from skdensity_trees import TreeMixtureDensity

X = load_digits().data // 6  # Three shades of grey.
folds = KFold(3, shuffle=True, random_state=0)

# %%
# A density's score is its mean log-likelihood, so it fits any of scikit-learn's tools for
# choosing a model. Higher is better.

for strategy in ["random", "chow_liu", "constraint", "bagging", "em"]:
    density = TreeMixtureDensity(strategy=strategy, random_state=0)
    print(f"{strategy:>10}: {cross_val_score(density, X, cv=folds).mean():.2f} nats a digit")

# %%
# EM chooses its own number of trees, but a grid search can do so too.

search = GridSearchCV(
    TreeMixtureDensity(random_state=0), {"n_components": [1, 4, 16, 64]}, cv=folds
).fit(X)
print(f"best: {search.best_params_}, {search.best_score_:.2f} nats a digit")

# %%
# Draw eight digits that nobody wrote.

digits = search.best_estimator_.sample(8, random_state=0).reshape(8, 8, 8).astype(int)
for line in range(8):
    print("  ".join("".join(" +#"[shade] for shade in digit[line]) for digit in digits))
