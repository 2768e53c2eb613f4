"""Cheapest routes. Every search runs back from the goal, and gives each node that it reaches its step onwards.

A node's *label* is the least of its steps' costs plus the next label, rounded, and at least one ulp above that label.
That defines one set of labels, in whatever order they are found, and free steps form no circle. Among the steps that
give its label, a node takes the first by a fixed rule. So these ways of searching give the same route:

- A *lone* search is A*. It stops when nothing that is waiting could lie on a cheapest route from the start.
- Once the lone searches for one goal have reached a quarter of the nodes, a search of all makes the goal a *tree*. The
  trees have a bound on their memory, and the one that was used longest ago makes room.
- Links have no straight line to guide A*. Once lone searches have cost what it takes, the costs to and from some far
  apart *landmarks* give bounds by the triangle inequality (Goldberg and Harrelson's ALT, 2005).

All of it is private to one worker and one line of a system, and is forgotten when a cost or a link changes.
"""

from typing import Any

from tickfence.kernel import Const, Ptr, f32, inline, kernel, u8, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import (
    greatest,
    iota,
    load,
    prefetch,
    rarely,
    reinterpret,
    select,
    splat,
    store,
    view,
    zero_bytes,
)
from tickfence.shm_layout.basics import F32_MAX, INF, room_for
from tickfence.shm_layout.hashmap import lay_out_map, lookup, put
from tickfence.shm_layout.heap import LAST_KEY, heap_of, insert, pop
from tickfence.shm_layout.shared_world import WHERE_IT_CAN, WHERE_IT_PAYS, WITH_LANDMARKS
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.storage.links import node_of
from tickfence.shm_layout.structs import NONE, Pair, Table
from ..search.site import Planner, Site, room_for_hits, room_for_pairs
from . import graphs
from .graphs import Router, is_links, step_kind

_UNREACHED = 0x7FF0000000000000  # the bits of infinity
_EXPANDED = -(2**63)  # in a label
_SLACK = 1 << 23  # ulps, by which the roundings along a route may add up
_MARKS = 16  # numbers for each node: the costs to 16 landmarks, or if links are directed to 8 and from 8
_FEWEST_GOALS, _MOST_GOALS = 31, 2**18 - 1  # that the map has room for
_TREE = 1 << 62  # in the map of goals, beside a tree's number


@inline
def _landmark_bound(router: Router, planner: Planner, start: int, node: int) -> float:
    """A lower bound of the cost from the start to a node. It is infinite if there is no way."""
    first, own = [load(view(planner.landmarks.data, f32) + _MARKS * each, _MARKS) for each in (start, node)]
    is_either, is_to = int(router.out) == int(router.into), iota(_MARKS) & 1 == 0
    ahead, behind = max(first * f32(1 - 2.0**-21) - own, 0.0), max(own * f32(1 - 2.0**-21) - first, 0.0)
    bound = greatest(max(ahead, behind) if is_either else select(is_to, ahead, behind))
    return max(float(bound) - 1e-37, 0.0)


@inline
def _bound(shape: Shape, table: Table, router: Router, planner: Planner, start: int, node: int) -> float:
    if is_links(shape):
        return _landmark_bound(router, planner, start, node) if planner.has_landmarks else 0.0
    return graphs.straight_cost(shape, table, router, start, node)


@kernel
def _wait(planner: Planner, key: int, node: int) -> None:
    insert(planner, key, node)


@kernel
def _search(
    shape: Shape,
    is_lone: Const[bool],
    table: Table,
    router: Router,
    planner: Planner,
    memory: Ptr[u8],
    start: int,
    goal: int,
    choice: int,
) -> int:
    """Label nodes from the goal, and give how many were reached. Their steps go to `memory`."""
    labels, reached = view(planner.labels.data, int), view(planner.reached.data, u32)
    steps, count, limit = view(memory, step_kind(shape)), 1, LAST_KEY
    labels[goal], steps[goal], reached[0], planner.waiting = 0, 0, goal, 0
    _wait(planner, 0, goal)
    while planner.waiting and heap_of(planner)[0].key <= limit:
        node = pop(planner)[1]
        label = labels[node]
        if not is_links(shape):
            graphs.prefetch_around(table, router, labels, heap_of(planner)[0].value)
        if label < 0:
            continue
        labels[node] = label | _EXPANDED
        for other, cost, step in graphs.steps_into(shape, table, router, node, choice):
            new, old = max(reinterpret(reinterpret(label, float) + cost, int), label + 1), labels[other] & LAST_KEY
            if new < old and cost >= 0:
                reached[count], count = other, count + (old == _UNREACHED)
                labels[other], steps[other], key = new, step, new
                if is_lone:
                    rest = _bound(shape, table, router, planner, start, other)
                    key, limit = (
                        reinterpret(reinterpret(new, float) + rest, int),
                        new + _SLACK if other == start else limit,
                    )
                if key < _UNREACHED and key <= limit:
                    _wait(planner, key, other)
                    if is_links(shape):
                        prefetch(router.into[0].heads + other, False)
            elif rarely(new == old) and new < _UNREACHED and graphs.precedes(shape, table, step, steps[other]):
                steps[other] = step
    return count


@inline
def _clear_labels(planner: Planner, count: int) -> None:
    for index in range(count):
        view(planner.labels.data, int)[view(planner.reached.data, u32)[index]] = _UNREACHED


@inline
def _place_landmarks(shape: Shape, table: Table, router: Router, planner: Planner, nodes: int, seed: int) -> None:
    """Each is the node that is farthest from those before it, of all that can reach them."""
    marks, labels = room_for(planner.landmarks, 4 * _MARKS * nodes, f32), view(planner.labels.data, int)
    is_directed, landmark = int(router.out) != int(router.into), seed
    for node in range(nodes):
        store(marks + _MARKS * node, splat(INF, f32, _MARKS))
    for number in range(-1, _MARKS):
        is_from = number >= 0 and is_directed and number & 1 != 0
        count = _search(shape, False, table, router, planner, planner.steps.data, NONE, landmark, is_from)
        farthest = f32(-1)
        for index in range(count):
            node = int(view(planner.reached.data, u32)[index])
            own = marks + _MARKS * node
            own[max(number, 0)] = f32(min(reinterpret(labels[node] & LAST_KEY, float), F32_MAX))
            nearest = -greatest(-load(own, _MARKS))
            if nearest > farthest and (number < 0 or is_from or not is_directed):
                farthest, landmark = nearest, node
        if number < 0:
            for index in range(count):
                marks[_MARKS * int(view(planner.reached.data, u32)[index])] = f32(INF)
        _clear_labels(planner, count)
    planner.has_landmarks = 1


@inline
def _list_goals(planner: Planner, room: int) -> None:
    """Make the map of goals anew, with only those that have trees."""
    zero_bytes(lay_out_map(planner.goals, planner.goal_entries, room), 16 * planner.goals.capacity)
    planner.goal_count = planner.tree_count
    for number in range(planner.tree_count):
        put(planner.goals, view(planner.uses.data, Pair)[number].key, _TREE | number)


@inline
def _tree_at(shape: Shape, planner: Planner, nodes: int, number: int) -> Ptr[u8]:
    planner.clock += 1
    view(planner.uses.data, Pair)[number].value = planner.clock
    return planner.trees.data + number * nodes * size_of(step_kind(shape))


@inline
def _room_for_tree(router: Router, planner: Planner, size: int) -> int:
    """The number of a tree that is free, or has just been given up."""
    number = planner.tree_count
    if not number or ((number + 1) * size <= router.most_bytes and number < _MOST_GOALS // 4):
        room_for(planner.trees, (number + 1) * size, u8)
        room_for(planner.uses, 16 * (number + 1), Pair)
        planner.tree_count += 1
        return number
    uses, oldest = view(planner.uses.data, Pair), 0
    for other in range(1, number):
        oldest = other if uses[other].value < uses[oldest].value else oldest
    put(planner.goals, uses[oldest].key, 0)
    return oldest


@kernel
def _find(shape: Shape, table: Table, router: Router, planner: Planner, start: int, goal: int, choice: int) -> int:
    """Search for a goal that has no tree, and give the address of the steps."""
    nodes, key = graphs.node_count(shape, table, router), 2 * goal + choice
    size, spent = nodes * size_of(step_kind(shape)), lookup(planner.goals, key)
    labels, steps = room_for(planner.labels, 8 * nodes, int), room_for(planner.steps, size, u8)
    room_for(planner.reached, 4 * nodes + 4, u32)
    for node in range(planner.labelled, nodes):
        labels[node] = _UNREACHED
    planner.labelled = max(planner.labelled, nodes)
    if spent == NONE and 2 * planner.goal_count + 2 >= planner.goals.capacity:
        _list_goals(planner, min(2 * planner.goal_count, _MOST_GOALS))
    planner.goal_count, spent = planner.goal_count + (spent == NONE), max(spent, 0)
    if router.plan == WHERE_IT_CAN or (router.plan == WHERE_IT_PAYS and 4 * spent >= nodes):
        number = _room_for_tree(router, planner, size)
        view(planner.uses.data, Pair)[number].key, steps = key, _tree_at(shape, planner, nodes, number)
        zero_bytes(steps, size)
        _clear_labels(planner, _search(shape, False, table, router, planner, steps, NONE, goal, choice))
        put(planner.goals, key, _TREE | number)
        planner.unguided, planner.spent = planner.unguided - spent, nodes
        return int(steps)
    if is_links(shape):
        is_due = router.plan == WHERE_IT_PAYS and planner.unguided > _MARKS * nodes
        if (is_due or router.plan == WITH_LANDMARKS) and not planner.has_landmarks:
            _place_landmarks(shape, table, router, planner, nodes, goal)
    view(steps, step_kind(shape))[start] = 0
    count = _search(shape, True, table, router, planner, steps, start, goal, choice)
    _clear_labels(planner, count)
    put(planner.goals, key, spent + count)
    planner.unguided, planner.spent = planner.unguided + count, count
    return int(steps)


@inline
def _facts(shape: Shape, table: Table, router: Router) -> Any:
    """All that routes depend on is as it was while these numbers are."""
    own = int(router.costs), router.costs[0].version, table.population
    if is_links(shape):
        return (*own, table.dying, table.changes, router.into[0].builds, router.into[0].node_count)
    return own


@inline
def node_at(shape: Shape, router: Router, row: int) -> int:
    return node_of(router.into[0], row) if is_links(shape) else row


@inline
def steps_towards(shape: Shape, table: Table, site: Site, router: Router, start: int, goal: int, diagonal: int) -> int:
    """The address of a step for each node, which lead from the start's to the goal's. 0 if either row is NONE."""
    planner, facts, choice = site.planner, _facts(shape, table, router), int(diagonal != 0)
    planner.spent = 0
    if min(start, goal) < 0 or start == goal:
        return 0
    if rarely(any([planner.known[at] != fact for at, fact in enumerate(facts)])):
        for at, fact in enumerate(facts):
            planner.known[at] = fact
        planner.tree_count, planner.unguided, planner.has_landmarks = 0, 0, 0
        _list_goals(planner, _FEWEST_GOALS)
    last = node_at(shape, router, goal)
    found = lookup(planner.goals, 2 * last + choice)
    if rarely(found < _TREE):
        return _find(shape, table, router, planner, node_at(shape, router, start), last, choice)
    return int(_tree_at(shape, planner, graphs.node_count(shape, table, router), found ^ _TREE))


@inline
def step_from(shape: Shape, steps: int, node: int) -> int:
    return int(view(steps, step_kind(shape))[node]) if steps else 0


@kernel
def route(shape: Shape, table: Table, site: Site, router: Router, start: int, goal: int, diagonal: int) -> int:
    """List a whole route. The key of a link has the rows of its ends."""
    steps, count = steps_towards(shape, table, site, router, start, goal, diagonal), 0
    node = node_at(shape, router, start) if steps else 0
    while step_from(shape, steps, node):
        step = step_from(shape, steps, node)
        following = graphs.node_after(shape, table, node, step)
        room_for_hits(site, count + 1)[count] = graphs.link_of(step) if is_links(shape) else following
        if is_links(shape):
            ends = graphs.row_of_node(router, node) << 32 | graphs.row_of_node(router, following)
            room_for_pairs(site, count + 1)[count].key = ends
        node, count = following, count + 1
    return count
