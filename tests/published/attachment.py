"""Barabási and Albert, "Emergence of scaling in random networks" (1999). In a tick, each node brings a newcomer."""

from tickfence import Archetype, Context, Link, World, system


class Node(Archetype):
    degree: int = 2


class Edge(Link[Node, Node], directed=False):
    pass


def setup(world: World):
    world.spawn(Edge, source=(first := world.spawn(Node, 3)), target=first[[1, 2, 0]])


@system(order="id")
def grow(me: Node, ctx: Context):
    chosen = list(ctx.sample(Node, 2, weight="degree"))
    newcomer = ctx.spawn(Node)
    for node in chosen:
        ctx.link(Edge, newcomer, node)
        node.degree += 1
