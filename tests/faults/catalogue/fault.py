"""A fault breaks something, proves that it did, yields, and then puts back only what it took."""

from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    inject: Callable
    claims: frozenset
    """Two faults that claim the same thing do not share a round."""
    needs: str
    loses: bool
    """It takes away records that the bus has confirmed."""

    def suits(self, rig):
        has = {"": True, "servers": rig.servers, "no servers": not rig.servers, "own disk": rig.has_own_disk}
        return has[self.needs]


class Faults(dict):
    """By their names, in the order in which they were added."""

    def add(self, name, claims, needs="", *arguments, loses=False):
        def register(function):
            def inject(rig):
                return contextmanager(function)(rig, *arguments)

            self[name] = Fault(name, inject, frozenset(claims.split()), needs, loses)
            return function

        return register
