"""
Reading dependencies from a mixture
===================================

Which measurements of a wine go together? One tree gives one answer. A mixture of trees, each
learned on a bootstrap sample, shows which parts of that answer to trust.
"""

# %%
# The best single tree
# --------------------
# The Chow-Liu tree keeps the links that carry the most information. Under it, two columns
# depend on each other only through the path between them.

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from skdensity_trees import TreeMixtureDensity
from skdensity_trees.plotting import plot_edge_counts, plot_staged_score, plot_tree, to_networkx

X = load_wine(as_frame=True).data
tree = TreeMixtureDensity(strategy="chow_liu").fit(X)
ax = plot_tree(tree)
ax.set_title("Chow-Liu tree of the wine data, with mutual information in nats")

# %%
# Which edges to trust
# --------------------
# With 178 wines, another sample would give another tree. An edge that most bootstrap trees hold
# is stable. A pair with much information but few edges is explained by other columns.

bagged = TreeMixtureDensity(50, strategy="bagging", random_state=0).fit(X)
plot_edge_counts(bagged, X)

graph = to_networkx(bagged)
for one, other, count in sorted(graph.edges(data="count"), key=lambda edge: -edge[2])[:5]:
    print(f"{count} of 50 trees link {one} and {other}")

# %%
# What more trees are worth
# -------------------------
# Averaging over the doubtful edges also changes how well new wines are predicted.

train, test = train_test_split(X, random_state=0)
mixtures = {
    strategy: TreeMixtureDensity(30, strategy=strategy, random_state=0).fit(train)
    for strategy in ("bagging", "constraint", "random")
}
plot_staged_score(mixtures, test)
plt.show()
