"""Keeps of each message the ads that pass a query, for subscribers."""

from collections.abc import Iterable
from itertools import compress

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.syntax import parse
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.store.rows import row_documents


def message_filter(patterns: Iterable[str], where: str | Iterable[str], config: Config) -> "MessageFilter":
    kinds = [kind for pattern in patterns if (kind := pattern.rpartition(".")[2]) in KINDS]
    return MessageFilter(filter(None, [where] if isinstance(where, str) else where), config, kinds)


class MessageFilter:
    """The query sees each ad as the document that it becomes, with the derived fields. Raises UsageError."""

    def __init__(self, where: Iterable[str], config: Config, kinds: Iterable[str] = ()) -> None:
        """A query that makes no sense for one of `kinds` is refused now."""
        self._where = list(where)
        self._fitter, self._groups = Fitter(None, config.index), Groups()
        self._zone = config.zone
        for text in self._where:
            parse(text)
        for kind in kinds:
            Filter(Vocabulary(kind, self._fitter.fields), self._where)

    def apply(self, message: Message) -> Message | None:
        """None where no ad is left, unless that is news: a snapshot's batch comes even when it is empty."""
        if _has_ads(message):
            self._groups.learn(message.kind, message.ads)
        if not self._where:
            return message
        found = self.documents(message)
        # Made anew each time, since a time such as `2h` moves on.
        chosen = Filter(
            Vocabulary(message.kind if _has_ads(message) else "", self._fitter.fields),
            self._where,
            zone=self._zone,
        )
        passed = list(map(chosen.passes, found))
        if not (any(passed) or message.gone or message.stream == "snapshot"):
            return None
        lists = {name: list(compress(getattr(message, name), passed)) for name in ("ads", "keys", "digests")}
        return msgspec.structs.replace(message, **lists)

    def documents(self, message: Message) -> list[Ad]:
        if _has_ads(message):
            return list(documents(message, self._fitter, self._groups))
        return list(row_documents(message, dict(zip(message.keys, message.ads, strict=True))).values())


def _has_ads(message: Message) -> bool:
    """As opposed to rows."""
    kind = KINDS.get(message.kind)
    return kind is not None and message.stream in (("record",) if kind.record else ("snapshot", "change"))
