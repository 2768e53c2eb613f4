"""The modules that a restored world waits for."""

from ...workers.model.loader import Module


class Expected:
    def admit(self, modules: list[Module], new: list[Module]) -> list[Module]:
        """`modules`, which include the `new` ones, in the order that they must run in."""
        return modules

    def forget(self, name: str) -> bool:
        """Stop waiting for a module or a system, and say whether it was waited for."""
        return False

    def require(self, modules: list[Module]) -> None:
        """Refuse a step while one is missing."""
