"""The parts of a docstring that every density has."""

_PARAMETERS = """numeric_model : {"auto", "bins", "gaussian"}, default="auto"
        How numbers and dates depend on each other: through their bins, or directly, in
        :ref:`Gaussian factors <gaussians>`. ``"auto"`` lets held-out rows decide for EM and the
        ensemble, and is ``"bins"`` otherwise.
    categories : "auto", dict or list, default="auto"
        Labels to know even if the training data lacks them: a list for each column, by column
        or in order. The levels of a categorical dtype are known too.
    handle_unknown : {"ignore", "error"}, default="ignore"
        With ``"ignore"``, a cell with an unseen label is summed out as missing, and charged
        a probability of 1 / (2 × columns × (rows + 1)). With ``"error"`` it is refused.
    handle_missing : {"marginalize", "category"}, default="marginalize"
        With ``"marginalize"``, a missing cell is summed out. With ``"category"``, being missing
        is a state of each column that had a missing cell at fit: it is scored and sampled, and
        informs the other columns.
    column_kinds : "auto", str, dict or list, default="auto"
        ``"categorical"``, ``"count"``, ``"measurement"``, ``"date"`` or ``"identifier"``: for all
        columns, by column or in order. See :ref:`columns` for the rule behind ``"auto"``.
    max_categories : int, default=64
        The most states of a categorical column, up to 255. Beyond it, the rarest labels share
        a state and keep their own frequencies within it.
    n_bins : int or "auto", default="auto"
        The most states of a number or a date, up to 255. ``"auto"`` grows with the cube root of
        the number of rows, and adds some for point masses and gaps.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Under ``"frequency"``, a weight counts observations. Under ``"sampling"``, each row is one
        observation, whatever its weight. Both take duplicate rows for separate observations.
        ``"auto"`` infers both from the table; see :ref:`weights`.
    n_jobs : int, default=None
        The number of joblib workers. The model does not depend on it.
    random_state : int, RandomState or Generator, default=None
        The seed of the fit.
    verbose : int, default=0
        If positive, print progress and the time left."""

_ATTRIBUTES = """numeric_model_ : str
        ``"gaussian"`` if the model has any Gaussian factor, and otherwise ``"bins"``.
    categories_ : list of ndarray
        Each column's labels, sorted; for a number or a date, the median of each bin. The rare
        values of an identifier share a last entry. ``None`` comes last if it is a state.
    column_kinds_ : list of str
        The kind of each column.
    bin_edges_ : list of ndarray or None
        The edges of the bins of each number or date; ``None`` for other columns.
    effective_sample_size_ : float
        The number of independent observations that the training table was taken to hold.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings."""


def with_shared_docs[Estimator: type](density: Estimator) -> Estimator:
    """Fill in ``{shared parameters}`` and ``{shared attributes}``."""
    text = density.__doc__ or ""
    for name, part in (("parameters", _PARAMETERS), ("attributes", _ATTRIBUTES)):
        text = text.replace(f"{{shared {name}}}", part.replace("\n    ", "\n"))
    density.__doc__ = text
    return density
