"""The merges of rounds of claims and of proposals. They need no undo, as the next round has a new stamp."""

import ctypes
from typing import Any

from tickfence.kernel.calling import preload
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.structs import Log, Pair
from tickfence.workers.commands.claimed import LAST_STAMP, PRIZE, WINNER, ClaimResult, Grant
from tickfence.workers.commands.logs import Claim
from tickfence.workers.commands.merges import award_claims, propose_claims
from tickfence.workers.script import Action, increment, is_above, native, on_change, word_of
from .logs import SystemLog
from .matching import pair_off, share_out
from .merge import Merge, MergeKernel, MergeOrder, MergeScope, RunJobs


class _RoundMerge(Merge):
    order = MergeOrder.ROUNDS

    def __init__(self, scope: MergeScope, salt: int, roles: list[tuple[Rows, tuple[int, ...]]]) -> None:
        """Make a round. Each of `roles` is a store that gets an array of entries, and the roles that this serves."""
        self._shared, self.log = scope.shared, SystemLog(scope.arena, scope.new(Log), ctypes.sizeof(Claim))
        self.word = scope.holding(ctypes.addressof(self.log.log))
        self._partners = [(store, served, scope.arena.block()) for store, served in roles]
        self._order, self._grants = scope.arena.block(), scope.arena.block()
        self._capacities: list[int] = []  # of the stores, when their entries were last sized
        self.outcome = outcome = scope.new(ClaimResult)
        outcome.salt, outcome.tables = salt, max(store.table.number for store, _ in roles) + 1
        self._addresses = scope.new(ctypes.c_int64 * (2 * outcome.tables))
        outcome.claims, outcome.partners = map(ctypes.addressof, (self.log.log, self._addresses))

    def _open(self) -> None:
        if self.outcome.stamp >= LAST_STAMP:
            for *_, block in self._partners:
                block.clear()
            self.outcome.stamp, self._capacities = 0, []
        if (capacities := [store.table.cluster_pool.capacity for store, *_ in self._partners]) != self._capacities:
            self._fit()
            self._capacities = capacities

    def _fit(self) -> None:
        for store, served, block in self._partners:
            size = 8 * store.row_capacity
            block.shrink(size)
            block.grow(size)
            for role in served:
                self._addresses[2 * store.table.number + role] = block.address

    def _serve_one_by_one(self, kernel: Any) -> None:
        self._order.grow(2 * self.log.log.capacity * ctypes.sizeof(Pair))
        self.outcome.stamp += 1
        kernel(self._shared, self.outcome, self._order.address)

    def release(self) -> None:
        super().release()
        for block in (self._order, self._grants, *(block for *_, block in self._partners)):
            block.clear()


class ClaimsMerge(_RoundMerge):
    def __init__(self, scope: MergeScope, prizes: list[Rows], has_capacity: bool) -> None:
        sides = (WINNER, scope.callers), (PRIZE, prizes)
        super().__init__(scope, scope.salt, [(store, (role,)) for role, stores in sides for store in stores])
        if has_capacity:
            preload(share_out)
        else:
            steps = ("claim merge", propose_claims), ("claim award", award_claims)
            self.kernels = tuple(MergeKernel(name, prizes[0], kernel) for name, kernel in steps)

    def fitting(self) -> list[Action]:
        return [on_change([word_of(store.table.cluster_pool, "capacity") for store, *_ in self._partners], self._open)]

    def merging_few(self) -> list[Action]:
        stamp = word_of(self.outcome, "stamp")
        actions: list[Action] = [native(is_above, stamp, ctypes.c_int64(LAST_STAMP - 1), then=self._open)]
        for step in self.kernels:
            actions += [native(increment, stamp), *step.running_here(self._shared, self.outcome)]
        return actions if self.kernels else []

    def merge(self, run_jobs: RunJobs | None) -> None:
        self._open()
        for step in self.kernels:
            self.outcome.stamp += 1
            step.run(self._shared, self.outcome, self.log.log.count, run_jobs)
        if not self.kernels:
            self._grants.grow(self.log.log.capacity * ctypes.sizeof(Grant))
            self.outcome.grants = self._grants.address
            self._serve_one_by_one(share_out)


class ProposalsMerge(_RoundMerge):
    def __init__(self, scope: MergeScope, asked: list[Rows]) -> None:
        stores = dict.fromkeys(scope.callers + asked)
        super().__init__(scope, scope.salt ^ 1, [(store, (WINNER, PRIZE)) for store in stores])
        preload(pair_off)

    def merge(self, run_jobs: RunJobs | None) -> None:
        self._open()
        self._serve_one_by_one(pair_off)
