"""The descriptions agree with the typed methods that users call."""

import dataclasses
import inspect

import pytest

from tickfence import Context, World
from tickfence.operations.catalog import OPERATIONS
from tickfence.operations.queries import QUERIES


def arguments(method):
    return list(inspect.signature(method).parameters.values())[2:]


def test_context_declares_exactly_the_operations_with_their_arguments():
    def described(function):
        return [(p.name, p.default is p.empty) for p in list(function.parameters.values())[1:]]

    members = {name: member for name, member in vars(Context).items() if not name.startswith("_")}
    declared = {name: described(inspect.signature(getattr(each, "fget", each))) for name, each in members.items()}
    assert declared == {name: described(operation.signature) for name, operation in OPERATIONS.items()}


def test_context_declares_the_defaults_of_the_queries():
    for name, query in QUERIES.items():
        inputs = [p for p in arguments(getattr(Context, name)) if p.name not in ("where", "weight")]
        defaults = [None if p.default is p.empty else p.default for p in inputs]
        assert defaults == [item.default for item in query.inputs if item.name]


@pytest.mark.parametrize("name", ["within", "in_box", "centers_in_box", "nearest", "in_frustum", "ray"])
def test_world_takes_the_described_arguments_in_order(name):
    assert [p.name for p in arguments(getattr(World, name))] == [i.name for i in QUERIES[name].inputs if i.name]


def test_only_the_radius_kernel_may_have_its_loop_vectorised():
    with pytest.raises(ValueError, match="lanes would run `within`"):
        dataclasses.replace(QUERIES["in_box"], lanes="radius")
