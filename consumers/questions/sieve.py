"""Keeps of each message the ads that pass a query, for subscribers."""

from collections.abc import Iterable
from itertools import compress

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS
from condorbus.common.classad.sandbox import Sandbox
from condorbus.common.config.settings import Config, Index
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.store.rows import row_documents

from .filter import Filter
from .language.syntax import parse
from .language.vocabulary import Vocabulary


def sieve_for(patterns: Iterable[str], where: str | Iterable[str], config: Config) -> "Sieve":
    kinds = [kind for pattern in patterns if (kind := pattern.rpartition(".")[2]) in KINDS]
    return Sieve(filter(None, [where] if isinstance(where, str) else where), config.index, kinds)


class Sieve:
    """The query sees each ad as the document that it becomes, with the derived fields. Raises UsageError."""

    def __init__(self, where: Iterable[str], config: Index, kinds: Iterable[str] = ()) -> None:
        """A query that makes no sense for one of `kinds` is refused now."""
        self._where = list(where)
        self._fitter, self._groups, self._sandbox = Fitter(None, config), Groups(), Sandbox()
        for text in self._where:
            parse(text)
        for kind in kinds:
            Filter(Vocabulary(kind, self._fitter.fields), self._sandbox, self._where)

    def sift(self, message: Message) -> Message | None:
        """None where no ad is left, unless that is news: a snapshot's batch comes even when it is empty."""
        if not self._where:
            return message
        kind = KINDS.get(message.kind)
        is_ads = kind is not None and message.stream in (
            ("record",) if kind.record else ("snapshot", "change")
        )
        if is_ads:
            self._groups.learn(message.kind, message.ads)
            found = list(documents(message, self._fitter, self._groups))
        else:
            found = list(row_documents(message, dict(zip(message.keys, message.ads, strict=True))).values())
        # Made anew each time, since a time such as `2h` moves on.
        chosen = Filter(
            Vocabulary(message.kind if is_ads else "", self._fitter.fields), self._sandbox, self._where
        )
        passed = list(map(chosen.passes, found))
        if not (any(passed) or message.gone or message.stream == "snapshot"):
            return None
        lists = {name: list(compress(getattr(message, name), passed)) for name in ("ads", "keys", "digests")}
        return msgspec.structs.replace(message, **lists)

    def close(self) -> None:
        self._sandbox.close()
