"""The order in which to sum variables out of a product of factors."""

import heapq
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping


def eliminate[Variable: Hashable](
    scopes: Iterable[Iterable[Variable]],
    n_states: Mapping[Variable, int],
    summed: Collection[Variable],
) -> Iterator[tuple[Variable, list[Variable]]]:
    """The summed variables, each with the neighbours that it has when its turn comes.

    This is the min-weight heuristic: next is the one that leaves the smallest table. Ties go to
    the first in `n_states`.
    """
    names = list(n_states)
    index_of = {name: index for index, name in enumerate(names)}
    # Whole numbers, so that the costs do not hang on the order of a sum.
    weight = [round(math.log2(size) * 2**20) for size in n_states.values()]
    neighbours: list[set[int]] = [set() for _ in names]
    for scope in scopes:
        indices = [index_of[name] for name in scope]
        for index in indices:
            neighbours[index].update(indices)
    cost = {
        index: sum(map(weight.__getitem__, neighbours[index])) - weight[index]
        for index, name in enumerate(names)
        if name in summed
    }
    queue = sorted((value, index) for index, value in cost.items())
    while cost:
        value, chosen = heapq.heappop(queue)
        if cost.get(chosen) != value:
            continue
        del cost[chosen]
        joined = neighbours[chosen] - {chosen}
        yield names[chosen], [names[index] for index in joined]
        for index in joined:
            if index in cost:
                new = joined - neighbours[index]
                neighbours[index] |= new
                neighbours[index].remove(chosen)
                cost[index] += sum(map(weight.__getitem__, new)) - weight[chosen]
                heapq.heappush(queue, (cost[index], index))
