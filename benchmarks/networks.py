"""Variable elimination on trees against pgmpy, error against size, and large tables.

Times are CPU times. Usage: python benchmarks/networks.py DATA_DIR
"""

import gzip
import time

import numpy as np
from common import make_parser, print_row
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

from skdensity_trees import rpt

NETWORKS = ("asia", "child", "insurance", "alarm")
DELTAS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
N_GIVEN = 3
N_BINARY = 20


def cpu_time(call, repeats=1):
    """The result of a call, and its least CPU seconds."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return result, min(times)


def load_network(data, name):
    folder = data / "networks" if (data / "networks").is_dir() else data
    text = gzip.decompress((folder / f"{name}.bif.gz").read_bytes()).decode()
    return BIFReader(string=text).get_model()


def make_queries(network, n_given):
    """A query for each variable, given the states of a few others as drawn from the network."""
    rng = np.random.default_rng(0)
    names = sorted(network.states)
    queries = []
    for name in names:
        given = {}
        for other in rng.permutation([other for other in names if other != name])[
            :n_given
        ].tolist():
            labels = network.states[other]
            given[other] = labels[rng.choice(len(labels), p=network.query(other, given))]
        queries.append((name, given))
    return queries


def answer(network, queries):
    return [network.query(name, given) for name, given in queries]


def differences(first, second):
    return [np.abs(ours - theirs).max() for ours, theirs in zip(first, second, strict=True)]


def compare_with_pgmpy(name, model, n_given):
    network = rpt.BayesianNetwork.from_pgmpy(model)
    queries = make_queries(network, n_given)
    peer = VariableElimination(model)

    def ask_peer():
        return [peer.query([name], given, show_progress=False).values for name, given in queries]

    ours, our_time = cpu_time(lambda: answer(network, queries), repeats=7)
    theirs, their_time = cpu_time(ask_peer, repeats=7)
    error = max(differences(ours, theirs))
    per_query = 1e3 / len(queries)
    times = our_time * per_query, their_time * per_query, their_time / our_time
    print_row(name, n_given, f"{error:.0e}", *times)
    return error


def trade_error_for_size(name, model):
    exact = rpt.BayesianNetwork.from_pgmpy(model)
    queries = make_queries(exact, N_GIVEN)
    truth = answer(exact, queries)
    n_cells = sum(cpd.values.size for cpd in model.get_cpds())
    for delta in DELTAS:
        network, seconds = cpu_time(lambda d=delta: rpt.BayesianNetwork.from_pgmpy(model, delta=d))
        errors = differences(answer(network, queries), truth)
        figures = n_cells, network.size, np.mean(errors), max(errors), seconds
        print_row(name, f"{delta:g}", *figures, digits=4)


def large_tables():
    rng = np.random.default_rng(0)

    def chain(n_variables):
        table = rng.random(2)
        for _ in range(n_variables - 1):
            table = table[..., None] * rng.dirichlet([1, 1], 2)
        return table

    half = [2] * (N_BINARY // 2)
    blocks = np.multiply.outer(rng.random(half[1:]), rng.random(half))
    return {
        "random": rng.random([2] * N_BINARY),
        "two blocks": np.multiply.outer(rng.random(half), rng.random(half)),
        "chain": chain(N_BINARY),
        "two contexts": np.stack([chain(N_BINARY - 1), blocks / blocks.sum()]),
        "parity": np.indices([2] * N_BINARY, np.uint8).sum(axis=0) % 2 + 0.0,
    }


def factorize_large_tables():
    for name, table in large_tables().items():
        for delta in (0.0, 0.001, 0.01):
            tree, seconds = cpu_time(lambda t=table, d=delta: rpt.factorize(t, delta=d))
            distance = np.abs(tree.to_table() - table).sum() / table.sum() / 2
            print_row(name, f"{delta:g}", tree.size, f"{distance:.1e}", seconds)


def main():
    data = make_parser(__doc__).parse_args().data
    models = {name: load_network(data, name) for name in NETWORKS}

    print_row("marginals", "given", "difference", "ours, ms", "pgmpy, ms", "speed-up")
    errors = [compare_with_pgmpy(*pair, n) for pair in models.items() for n in (0, N_GIVEN)]
    print()
    print_row(
        "approximation", "delta", "table cells", "size", "mean error", "max error", "build, s"
    )
    for name, model in models.items():
        trade_error_for_size(name, model)
    print()
    print_row(f"{N_BINARY} variables", "delta", "size", "variation", "seconds")
    factorize_large_tables()
    if max(errors) > 1e-9:
        raise SystemExit("The marginals differ from pgmpy's by more than 1e-9.")


if __name__ == "__main__":
    main()
