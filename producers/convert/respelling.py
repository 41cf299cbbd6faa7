"""Gives well-known attributes their usual spelling and drops secret ones. Each name is judged only once."""

from condorbus.common.ads.catalogue import spelling
from condorbus.common.classad.raw import RawAd

from .secrets.names import SecretNames, Test, always

MAX_NAME = 1_024
_MAX_CACHED = 50_000


class Names:
    def __init__(self, secrets: SecretNames) -> None:
        self._secrets = secrets
        self._forget()

    def _forget(self) -> None:
        self._known: set[str] = set()
        self._changes: dict[str, str] = {}
        """The name to use in place of each, or "" for none."""
        self._doubtful: dict[str, Test] = {}
        """The names whose value decides whether they are secret."""
        self.spellings: dict[str, str] = {}
        """How each lower-case name has been written, or "" if in more than one way."""

    def learn(self, raw: RawAd) -> list[str]:
        """Call it before `respelled`. Returns the names that are too long to keep."""
        if self._known.issuperset(raw):
            return []
        if len(self._known) > _MAX_CACHED:
            self._forget()
        overlong = []
        for written in [name for name in raw if name not in self._known]:
            if len(written) > MAX_NAME:
                overlong.append(written)
                continue
            self._known.add(written)
            self.spellings[written.lower()] = "" if written.lower() in self.spellings else written
            test = self._secrets.tests[written]
            name = "" if test is always else spelling(written)
            if test and name:
                self._doubtful[written] = test
            if name != written or not name:
                self._changes[written] = name
        return overlong

    def respelled(self, raw: RawAd) -> RawAd:
        """A copy. Where two spellings of a name meet, the later one stays unless it is undefined."""
        doubtful = self._doubtful and raw.keys() & self._doubtful.keys()
        if doubtful and (secret := {name for name in doubtful if self._doubtful[name](raw[name])}):
            raw = {name: value for name, value in raw.items() if name not in secret}
        ad = raw.copy()
        for written in sorted(raw.keys() & self._changes.keys()):
            value, name = ad.pop(written), self._changes[written]
            if name and name in ad:
                names = (self._changes.get(each, each) for each in raw)
                return {
                    name: value
                    for name, value in zip(names, raw.values(), strict=True)
                    if name and value is not None
                }
            if name:
                ad[name] = value
        return ad
