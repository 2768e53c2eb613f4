"""The list of domains. A system gets the first that applies."""

from tickfence.model.signature import System
from tickfence.shm_layout.storage.schema import Schema
from .clusters import Clusters
from .domain import Domain
from .tiles import Tiles
from .turns import Clock, Turns

DOMAINS: list[Domain] = [Clock(), Turns(), Tiles(), Clusters()]


def domain_for(system: System, me: Schema) -> Domain:
    return next(domain for domain in DOMAINS if domain.applies(system, me)).fitted(system, me)
