"""Every tuned constant of the learners, with its reason.

`benchmarks/ablation.py` measures what they are worth, and doc/algorithms.rst has the results.
Learners read them when they run, so that the ablation needs no compiling.
"""

from typing import NamedTuple

# ---- Holding rows out

# A fifth of the rows is enough to judge by, and leaves a fit much like the final one.
N_FOLDS = 5
# A small table lends more folds, until this many rows or cells have been held out.
ROWS_TO_HOLD_OUT = 300
CELLS_TO_HOLD_OUT = 200_000
# A gain of less than this share of the log-likelihood is not worth the time of looking further.
LEAST_GAIN = 2e-4
# A race drops a model that is behind by so many standard errors, but not before it has scored
# `ROWS_TO_HOLD_OUT` rows or so many values.
RACE_STANDARD_ERRORS = 2.5
MIN_RACE_VALUES = 50_000
# Up to this many rows, Gaussian mixtures race with all their steps. Each fold then chooses its own
# maps, given so many rows for each numeric column.
MAX_ROWS_FOR_FULL_TRIALS = 1500
MIN_ROWS_PER_TRIAL_MAP = 30

# ---- Smoothing

# The rows' worth that draws a table toward the one with a parent fewer. Each table chooses.
STRENGTHS = (0.25, 1.5, 8.0, 48.0, 300.0)
# The weight of the rows that a branch borrows. Each table chooses.
PRIOR_WEIGHTS = (0.02, 0.4, 2.5)
# A network's tables pool their choices, by EM with so many imaginary tables and so many steps.
GRID_PRIOR = 2.0, 6
# A parent's effect inside a branch is taken to be this power of its effect outside, which is
# smoothed with this strength. It helps the clusters of sparse text.
TRANSFER, OUTSIDE_STRENGTH = 0.75, 8.0
# A further parent's effect in one line of a table is taken to be a power of its effect in the other
# lines: the rows' worth that doubts that, the power, and the strength of the rough estimate.
SHARED_EFFECT = 8.0, 0.8, 16.0
# A bin k steps away counts as this to the power k, so that finer bins cost little.
NEARNESS = 0.1
# The rows' worth that doubts an excess in the neighbouring bins.
NEAR_PRIOR = 0.03
# In a Gaussian mixture's networks, a combination that is this many times rarer in the whole table
# than under independence gets a smaller pseudo-count.
RARE_COMBINATION_RATIO = 10.0
# A tree's edges were chosen on the same rows, so rows left out still look too predictable. Uniform
# smoothing is multiplied by the first, and strengths grow by the second times the expected luck.
SELECTION_FACTOR = 2.0
SELECTION_LUCK = 2.0

# ---- Parent sets

# The Dirichlet prior under which parents are compared: its rows, and the share that is spread
# evenly rather than as the column's own frequencies.
STRUCTURE_PRIOR_ROWS = 4.0
STRUCTURE_PRIOR_EVEN = 0.3
# The links kept for each column, among which it finds its parents. Wide tables need so many.
N_LINKS = 40
# A link must beat chance on up to this many parameters. In larger tables most cells are empty.
CHANCE_PARAMETERS = 16
# Scores of structures know no order, so they see bins merged into this many groups times ∛rows.
GROUPS_PER_CUBE_ROOT = 0.8
# Among many columns and few rows the best parent is mostly luck, so validation rows may choose
# stronger settings: the structure prior's rows, the nats that a parent costs, and the strengths.
REGULARISATIONS = (
    (8.0, 0.0, (8.0, 32.0, 128.0)),
    (12.0, 0.5, (16.0, 64.0)),
    (16.0, 0.5, (48.0,)),
    (16.0, 1.5, (128.0,)),
    (16.0, 4.0, (128.0,)),
)
# A long table tries only so many of those, and takes one only if it gains so many nats.
REGULARISATIONS_IF_LONG, NATS_TO_REGULARISE = 2, 5.0
# An RPT's first settings. Without a cost, independent causes tie with linked ones.
RPT_PRIOR_ROWS, PARENT_COST = 2.0, 1.0

# ---- The search over networks

# The columns among which each one finds its parents, and the links that its chordal start uses.
N_CANDIDATES, START_LINKS = 40, 12
# Its sweeps over the columns: in a lone network, and in each of several.
N_SWEEPS, BRIEF_SWEEPS = 4, 2
# A table is long if it has so many rows for each column. Then members and classes are searched too,
# under this cap.
ROWS_TO_SEARCH, MEMBER_CLIQUE = 30, 2**13
# With fewer parents a column than this, an empty start races the chordal one for so many sweeps.
FEW_PARENTS, RACING_SWEEPS = 2.5, 2
# The cells by which the cliques may grow for each nat gained, in the first sweep and in the last.
CELLS_PER_NAT = 15.0, 3000.0
# Where cells are plenty, a nat buys at least this share of a column's part of them.
BUDGET_PER_NAT = 1 / 32
# In all they have at most the cells of so many full cliques, or this share of one for each column.
FULL_CLIQUES, FULL_CLIQUE_SHARE = 4, 1 / 64

# ---- Splits

# The share of the rows that judges Splits, and takes no part in choosing the leaves' structure.
VALIDATION_SHARE = 0.25
# The rows' worth that a branch, or a cluster with bins, borrows from outside.
BRANCH_SHRINKAGE = 30.0
# A sample stands for those outside: so many rows for each row's worth, within these bounds.
ROWS_TO_BORROW, BORROWED_ROWS = 4, (256, 1024)
# Levels grown below a Split that does not pay, in case those below it do.
SPLIT_PATIENCE = 1
# The share of what the search gained in a lone leaf that branches may hope to gain too.
BRANCH_SEARCH_GAIN = 0.5
# A Split must win by this many times the root of the validation loss, as noise grows with it.
SPLIT_MARGIN = 0.5
# With missing cells: the first draws, from one network, hide much of what a Split would gain.
STRUCTURE_ROUNDS = 2

# ---- Clusters, from which mixtures start

# Each row is assigned by clusters that were counted without its fold.
CLUSTER_FOLDS, CLUSTER_SWEEPS = 4, 8
# Rows' worth of the overall frequencies in each cluster, so that a rare state does not decide.
CLUSTER_PRIOR_ROWS = 5.0
# Below 1, clusters overlap more, which leaves EM's trees something to decide.
SHARPNESS = 0.6

# ---- EM's search for its settings

EM_GRID = {
    "n_components": (1, 2, 4, 8, 16, 32, 64, 128),
    "smoothing": (0.02, 0.1, 0.5, 2.0, 8.0, 32.0, 128.0),
    "shrinkage": (0.0, 1.0, 4.0, 15.0, 40.0, 100.0, 250.0),
    "edge_penalty": (0.0, 0.4, 1.0, 2.0, 4.0),
}
# The trees of a mixture that is not fitted by EM, and of one that only takes part in a race.
N_TREES = 30
TRIAL_TREES = 6
# The search is local, so it starts where most tables end.
EM_FIRST_SMOOTHING, EM_FIRST_SHRINKAGE = 0.5, 15.0
# If one tree wins, the components and the shrinkage with which a mixture gets a second chance.
EM_SECOND_START = 2, 100.0
# Divided by a column's free parameters, since chance gains vary less when there are many.
EM_FIRST_PENALTY = 2.0
# Two trees are often no better than one where four are, so the search looks this far ahead.
EM_PATIENCE = 2
# A component passes over rows of less responsibility than this, unless the fit must be exact.
NEGLIGIBLE_RESPONSIBILITY = 0.02
# With missing cells, a mixture ends on so many exact steps. More would overfit, unless it has this
# many rows for each parameter.
EXACT_STEPS, ROWS_PER_PARAMETER = 3, 20

# ---- Gaussian factors: their columns and maps

# A point mass has this share of its column, and this many times the weight of the fourth value.
MASS_SHARE, MASS_RATIO = 0.02, 4.0
# Among numbers that each have a state, it also has this many times the weight of its neighbours.
SPIKE_RATIO = 8.0
# It is an ordinary value if the other numbers foretell it with this share of the error by chance.
FORESEEN_MASS = 0.25
# A column with more than this share in one value does better in bins.
TOP_SHARE = 0.6
# In interquartile ranges: where logarithms start, below the least value; and the widths of asinh.
LOG_SHIFTS = (0.01, 0.03, 0.07, 0.13, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3, 1.9, 3.0, 6.0)
ASINH_WIDTHS = (0.01, 0.05, 0.2, 0.5, 1.2)
# How far a map goes on beyond its values, in their range. An exact sum must hold for new rows too.
BEND_MARGIN, STRAIGHT_MARGIN = 0.1, 1.0
# How far its limits lie beyond them, or further on few rows.
LIMIT_MARGIN = 0.05
# In deviations: how far a fine map may move a value. Further would spoil sums of columns. It is
# tried unless this share of the values is distinct.
FINE_DISTANCE, DISTINCT_SHARE = 0.02, 0.8
# The nats that a bend must gain, and that each piece of a fine map must.
BEND_COST, PIECE_COST = 4.0, 1.5
# Columns choose their maps together, in so many sweeps, if there are this many rows for each.
MAP_SWEEPS, ROWS_FOR_JOINT_MAPS = 4, 3
# The nats a row that a shifter must gain: a row that lacks it takes several times the work.
SHIFTER_GAIN = 0.01

# ---- Gaussian factors: EM

# See `Shrinkage`. The ridge matters only where the columns are nearly as many as the rows.
RIDGE_ROWS = 3.0
# The rows' worth that draws the pooled effects toward 0, and a component's toward those.
POOLED_EFFECT_ROWS, EFFECT_ROWS = 0.1, 12.0
# The part of `CLUSTER_PRIOR_ROWS` that smooths point masses, which often fill whole components.
MASS_PRIOR_SHARE = 0.1
# The least variances, in those within a cell: of a column given its parents, and of a parent given
# all the other columns. The second, a deviation of half a step, keeps marginals near their sums.
LEAST_CELL_VARIANCE, PARENT_CELL_VARIANCE = 0.7, 3.0
# Components start with this share of the table's covariance, once a blur is added to its diagonal.
# Little blur parts rows by their exact relations, and much by their size. Members draw theirs.
START_VARIANCE, START_BLUR, START_BLURS = 0.7, 0.1, (0.01, 10.0)
# Where we choose the size, components start with so many rows each.
GAUSSIAN_ROWS_EACH = 8
# The steps of a member and of a trial, and the gain in nats a row at which either stops.
GAUSSIAN_MEMBER_STEPS, GAUSSIAN_TRIAL_STEPS, GAUSSIAN_TRIAL_TOL = 24, 8, 3e-3
# A long table starts on so many rows for each component, or in all, and then takes fewer steps.
# Components die on a small sample, which matters more to a lone mixture than to a member.
START_ROWS, FINAL_START_ROWS, FEWEST_START_ROWS, LONG_STEP_COST = 60, 200, 4000, 4
# The search tunes these in turn. It starts from mixed maps, a full covariance, a component for so
# many rows a column up to so many, and this pooling and inflation.
GAUSSIAN_GRID = {
    "max_parents": (4, 1, 0),
    "style": ("smooth", "mixed"),
    "n_components": EM_GRID["n_components"],
    "inflation": (0.2, 0.6, 1.2),
}
FIRST_ROWS_PER_COLUMN, MOST_AT_FIRST, POOLED_ROWS, FIRST_INFLATION = 4, 32, 0.5, 0.6

# ---- The ensemble


class ClusterMixture(NamedTuple):
    rows_each: float
    most_clusters: int
    sharpness: float
    shrinkage: float
    max_parents: int
    prior_rows: float
    parent_cost: float = 0.0
    strengths: tuple[float, ...] | None = None
    prior_weights: tuple[float, ...] | None = None
    is_searched: bool = False


# The first suits long tables. The others borrow much, which suits text, ratings and few rows.
CLUSTER_MIXTURES = {
    "many clusters": ClusterMixture(
        rows_each=200,
        most_clusters=96,
        sharpness=1.0,
        shrinkage=30,
        max_parents=6,
        prior_rows=4.0,
        is_searched=True,
    ),
    "overlapping clusters": ClusterMixture(
        rows_each=60,
        most_clusters=24,
        sharpness=0.35,
        shrinkage=500,
        max_parents=4,
        prior_rows=16.0,
        parent_cost=0.5,
        prior_weights=(0.003, 0.02, 0.15),
    ),
    "clusters of trees": ClusterMixture(
        rows_each=15,
        most_clusters=48,
        sharpness=0.6,
        shrinkage=200,
        max_parents=1,
        prior_rows=16.0,
        parent_cost=1.5,
        strengths=(16.0,),
        prior_weights=(0.1,),
    ),
    "smooth clusters": ClusterMixture(
        rows_each=15,
        most_clusters=16,
        sharpness=0.35,
        shrinkage=1000,
        max_parents=4,
        prior_rows=16.0,
        parent_cost=0.5,
        strengths=(64.0,),
        prior_weights=(0.03,),
    ),
}


class GaussianMixture(NamedTuple):
    style: str  # of its maps
    rows_per_column: float  # in each component
    pooled: float
    inflation: float
    most_components: int = 128
    max_parents: int = 200
    top_share: float = TOP_SHARE
    start_variance: float = START_VARIANCE


# Averaging repays components that are far too many for one mixture. Linear ones keep sums, smooth
# ones suit small counts, and sparse ones many columns on few rows.
GAUSSIAN_MIXTURES = {
    "many Gaussians": GaussianMixture("mixed", 1.0, 0.4, 0.8, most_components=160),
    "few Gaussians": GaussianMixture("mixed", 12.0, 1.0, 1.0, most_components=48),
    "linear Gaussians": GaussianMixture("linear", 4.0, 0.2, 0.3),
    "smooth Gaussians": GaussianMixture("smooth", 2.0, 0.5, 0.7, top_share=0.95),
    "sparse Gaussians": GaussianMixture("mixed", 4.0, 1.0, 0.7, most_components=64, max_parents=4),
}
# Members disagree, which widens their average. So each gives up this share of its variances, or
# half of that if it has only so many components.
NARROWING, NARROWING_COMPONENTS = 0.2, 20
# Fewer links than a lone RPT has: averaging makes up for them, and members take less time.
MEMBER_LINKS = 16
# The EM member, with many whole and lightly smoothed trees, wins on columns of many states.
EM_MEMBER_ROWS_EACH, EM_MEMBER_TREES, EM_MEMBER_SHRINKAGE = 100, 160, 4.0
# Plain trees help only on few rows, so a long table gets few of them.
PLAIN_TREES, PLAIN_TREES_ROWS, PLAIN_TREES_IF_LONG = (10, 40), 1000, 4
# An unpruned RPT has about so many leaves, unless they would have fewer rows than this. The shallow
# one suits small tables of labels, and is cheap.
RPT_LEAVES, RPT_LEAF_ROWS = {"deep RPT": 64, "shallow RPT": 6}, 25.0
# One kernel for near copies, and one for distant relatives.
KERNEL_NOISES = (0.01, 0.35)
# A kernel density is large, and Gaussian factors are slower to query than bins. So each must gain
# this share of the log-likelihood, and these nats.
GAIN_TO_PASS_TRIAL, NATS_TO_PASS_TRIAL = 1e-3, 3.0
# Imaginary held-out rows for each base learner.
STACKING_PRIOR = 0.5
# The weight that a default learner needs for each million parameters beyond an average member's.
WEIGHT_PER_MILLION = 0.02
# Members follow this power of a learner's weight: a pilot undersells what gains from averaging.
ALLOTMENT_POWER = 0.5
# The share of the rows that each further member of a user's estimator sees.
SUBSAMPLE = 0.8

# ---- The imputer

# It averages so many mixtures, each after so many steps, if this share of the columns are numbers.
FILLING_MEMBERS, FILLING_STEPS, FILLING_NUMBER_SHARE = 3, 5, 1 / 3
# A table is long if it has this many rows for each column; otherwise held-out rows choose between
# the other two plans. A narrow start saves steps.
FILLING_ROWS_PER_COLUMN = 15
FILLING_MIXTURES = {
    "long": GaussianMixture("smooth", 1.5, 0.3, 1.0, start_variance=0.3),
    "wide": GaussianMixture("smooth", 1.0, 1.0, 2.0),
    "sparse": GaussianMixture("smooth", 8.0, 3.0, 3.0, max_parents=4),
}

# ---- The classifier


class ClassGaussians(NamedTuple):
    bent: bool  # whether its maps are smooth, or straight
    pooled: float
    ridge: float = RIDGE_ROWS
    blur: float = 0.0  # is added to each variance, where that of the whole column is 1
    max_parents: int = 200
    rows_each: float = float("inf")
    most_components: int = 1  # in a class


# One Gaussian keeps sums of columns. A blurred one does not trust them, which suits few rows.
CLASS_GAUSSIANS = {
    "Gaussian": ClassGaussians(False, pooled=0.2, ridge=0.5),
    "blurred Gaussian": ClassGaussians(False, pooled=0.2, blur=0.1),
    "Gaussian mixture": ClassGaussians(True, pooled=1.0, rows_each=30, most_components=16),
    "Gaussian trees": ClassGaussians(False, 3.0, max_parents=1, rows_each=10, most_components=64),
}
# The steps of EM in a class's mixture, and the blur and the share of the variance at its start.
CLASS_STEPS, CLASS_START_BLUR, CLASS_START_VARIANCE = 2, 1.0, 0.25
# The parents in a class's network, and the rows' worth that it borrows from the other classes.
CLASS_NETWORKS = {"naive Bayes": (0, 10.0), "network": (4, 30.0)}
# Parents are not sought unless an average class has so many rows for each cell of a table of two.
ROWS_FOR_PARENTS = 1.0
# A tree's share of the units, the columns that a node tries for each root of their number, and
# the thresholds that it tries in each.
TREE_SHARE, COLUMNS_TRIED, THRESHOLDS_TRIED = 0.7, 1.4, 3
# The fewest and the most trees, and between those their rows × columns tried in all.
FOREST_TREES, FOREST_WORK = (56, 128), 6e6
# The rows that weigh the experts. Their folds are fitted anew, so this bounds the time.
POOLING_ROWS, POOLING_FOLDS = 3000, 3
# Some of those are scored again with a share of their cells hidden, to see how the pool fares then.
DAMAGED_CELLS, DAMAGED_SHARE = 5000, 0.3
# The nats of surprise beyond which an expert's further certainty counts ever less.
SQUASH_NATS = 3.0
# The precisions of the normal priors on an expert's weight, on a class's offset and on the
# logarithm of the fading; and the prior means of the weights, in all.
WEIGHT_PRIOR, OFFSET_PRIOR, FADING_PRIOR, WEIGHT_TOTAL = 2.0, 3.0, 10.0, 1.5
# The nats by which the class must foretell a column's missing cells, beyond the luck of choosing.
NATS_TO_TELL = 3.0
# As in `CLASS_NETWORKS`, for the pattern of missing cells; and the chance that a row has lost some,
# which saved classifiers rely on.
PATTERN_NETWORK, ACCIDENT = (2, 2.0), 0.01
# An expert with less weight than this in the classes' densities is left out of them.
LEAST_DENSITY_WEIGHT = 0.02

# ---- The outlier detector

# Straight maps keep far rows far. One mixture follows relations, one is near a kernel density, and
# one on smooth maps sees detail in skewed columns.
OUTLIER_GAUSSIANS = {
    "Gaussians": ClassGaussians(False, 1.0, blur=0.001, rows_each=50, most_components=32),
    "kernels": ClassGaussians(
        False, 3.0, blur=0.01, max_parents=0, rows_each=8, most_components=128
    ),
    "bent Gaussians": ClassGaussians(True, 1.0, blur=0.01, rows_each=50, most_components=32),
}
# Few columns need few components: at most so many times the square of their number.
OUTLIER_COMPONENTS = 2.5
# Held-out rows with cells hidden: their number × columns², the fewest and the most, and how often
# one row is used.
ALLOWANCE_WORK, ALLOWANCE_ROWS, MASKS_EACH_ROW = 2_000_000, (800, 8000), 20
# Up to this width, the allowance has a term for each pair of missing cells.
MAX_PAIRED_COLUMNS = 16
# The ridge on its means, in rows; and the precision of the prior on its quantiles, for each column.
ALLOWANCE_RIDGE, ALLOWANCE_PRIOR = 10.0, 2.0
# A quantile with fewer rows beyond it is too noisy to regress, so a nearer one stands for it.
FEWEST_TAIL_ROWS = 20

# ---- The rule of `effective_sample_size`

# Weights up to this are small, and rows with at least so many copies have many.
SMALL_COUNT = 5
# The c of the cap on a row's copies, which allows for dependences that a tree cannot express.
COPY_TOLERANCE = 35.0
# A tree's log-probabilities may be too low by this fraction of its entropy beyond so many nats.
TREE_ERROR = 0.15
MAX_ACCURATE_ENTROPY = 9.0
# In a catalogue, this fraction of the rows have many copies, and at most this fraction of the
# distinct rows are single.
CATALOGUE_FRACTION = 0.8
MAX_SINGLETON_FRACTION = 1 / 3
# Two Poisson counts with a mean of 5 are equal with probability 0.13.
MAX_TIE_PROBABILITY = 0.25
# A frequency table covers this much probability; or the second, if its smallest count is at most
# the third, as when small counts were suppressed.
FULL_COVERAGE = 0.95
PARTIAL_COVERAGE = 0.5
MAX_SUPPRESSED_COUNT = 25
# Discounting this many copies of every row changes a model enough to deserve a warning.
MIN_COPIES_TO_WARN = 10
# The counts of so few distinct rows may have a common factor by design, or be equal by design.
MAX_DESIGN_SIZE = 12
MAX_BALANCED_DESIGN_SIZE = 32

# ---- Bounds on time and memory, which only large or odd tables reach

MAX_PARENTS = 8
# Ordering the columns for elimination takes time with the square of their number.
MAX_SEARCHED_COLUMNS = 10_000
# The columns among which every three are tried for an exclusive-or, and on how many rows.
MAX_INTERACTION_COLUMNS, MAX_INTERACTION_ROWS = 100, 2048
# Columns tried for a Split, until one leaves enough rows on both sides.
MAX_SPLIT_CANDIDATES = 10
# Leaves × columns in an RPT.
MAX_RPT_FACTORS = 2**18
# A sample of this many rows stands for all that are clustered, or stacked.
MAX_CLUSTERED_ROWS, MAX_STACKED_ROWS = 20_000, 3000
# Clusters × rows, where we choose the number of clusters.
MAX_RESPONSIBILITIES = 5e7
# When EM chooses: its steps, components × pairs of states, and the operations of one trial.
MAX_EM_STEPS, MAX_EM_PAIRS, WORK_PER_TRIAL = 40, 2e9, 1e8
# Nor does it try components with fewer rows than this.
EM_ROWS_PER_COMPONENT = 8
# Steps of iterative proportional fitting on a mixture's marginals.
MAX_MATCHING_STEPS = 6
# Steps of EM on the tables alone, and the gain in nats a row at which a member stops them.
MAX_EXACT_STEPS, MEMBER_TOL = 100, 0.01
# A member's leaves × pairs of states, its table cells, and the operations of its EM.
MAX_MEMBER_PAIRS, MAX_MEMBER_CELLS, EM_MEMBER_WORK = 5e8, 2e6, 6e8
# The fewest and the most members by default, and between those their pairs of states in all.
N_MEMBERS, MAX_ENSEMBLE_PAIRS = (8, 64), 1.6e10
# Where a member can afford only one leaf, the other learners would repeat these.
VERY_WIDE_LEARNERS = ("many clusters", "smooth clusters", "pruned RPT")
# Beyond this width, a budget for every pair of columns takes too much memory for a member.
MAX_CONSTRAINT_MEMBER_COLUMNS = 3000
# Past this many rows or table cells, a sample of the rows stands for them in a kernel density.
MAX_KERNELS, MAX_KERNEL_CELLS = 20_000, 12_000_000
# Draws of missing cells follow the distinct rows, however large their counts are.
MAX_DRAWS_PER_ROW, FEW_DRAWS, MAX_DRAWN_CELLS = 32, 2**13, 2e7
# Up to this width a Gaussian factor may have a full covariance, if all the components' have no
# more than these cells. Otherwise it has so many parents.
MAX_FULL_COLUMNS, MAX_FULL_CELLS, WIDE_PARENTS = 200, 1e7, 4
# A mixture's components × the links and variances of each.
MAX_GAUSSIAN_ENTRIES = 1e5
# The rows on which settings are tried.
MAX_TRIAL_ROWS = 8000
# The rows that choose maps, and the cells that choose shifters and parents.
MAX_JUDGED_ROWS, MAX_SCALED_CELLS = 2000, 500_000
# A shifter's states, and the rows into which a training row is expanded, on average.
MAX_SHIFTER_STATES, MAX_EXPANSION = 32, 4.0
# The rows of a forest's tree, and those of a class that fit its mixture.
MAX_TREE_ROWS, MAX_CLASS_ROWS = 100_000, 6000
# Beyond this width, the Gaussians of classes have no links.
MAX_LINKED_CLASS_COLUMNS = 1000
# Rows × classes among those that weigh the experts.
MAX_POOLING_CELLS = 1e6
# The tree that judges repeats spans the leading columns with this many states in all.
MAX_REPEAT_TREE_STATES = 4096
