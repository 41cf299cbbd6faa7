"""How several producers split a pool's schedds and startds."""

import hashlib
import re
from typing import NamedTuple

from condorbus.common.errors import UsageError


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not found or int(found[1]) >= int(found[2]):
            raise UsageError(f"the shard {text!r} is not K/N with K from 0 to N - 1, such as 0/2 or 1/2")
        return cls(int(found[1]), int(found[2]))

    def has(self, daemon: str) -> bool:
        """Every release must give the same answer, since producers are not upgraded all at once."""
        digest = hashlib.sha256(daemon.lower().encode(errors="replace")).digest()
        return int.from_bytes(digest[:8]) % self.of == self.number
