"""The `[notify.NAME]` tables of the config: what each wants, and sending to it."""

import re
from collections.abc import Collection, Sequence

from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.messages.findings import SEVERITIES, Finding

from .letters import Letter, Text, text_of
from .rules import rules_of
from .schedules import Schedule

LOGIN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
"""An `Owner` that can go into an address."""
_OWNER = "{owner}"


class Destination:
    """Raises UsageError."""

    def __init__(self, config: Config, name: str, rules: Collection[str]) -> None:
        from .channel import Channel

        self._config, self.settings = config, (settings := config.notify[name])
        if not re.fullmatch(r"[\w-]{1,60}", name, re.ASCII):
            raise UsageError(f"the name of notify.{name} must be 1 to 60 of a-z, 0-9, _ and -")
        if bool(settings.url) == bool(settings.url_file):
            raise UsageError(f"notify.{name} needs either `url` or `url_file`")
        if strangers := set(settings.rules or ()).difference(rules):
            raise unknown(f"rule in notify.{name}", min(strangers), rules)
        if settings.owners and not re.fullmatch(r"[\w.@+-]*\{owner\}[\w.@+-]*", settings.owners, re.ASCII):
            raise UsageError(
                f'notify.{name}.owners must be one address with {_OWNER}, as in "{_OWNER}@example.org"'
            )
        self._channel = Channel(name, settings.url, settings.url_file)

    def wants(self, finding: Finding) -> bool:
        """What is wrong with condorbus itself concerns every pool."""
        settings = self.settings
        return (
            not settings.owners
            and finding.rank >= SEVERITIES.index(settings.severity)
            and (settings.pools is None or finding.pool in ("", *settings.pools))
            and (settings.rules is None or finding.rule in settings.rules)
        )

    def send(self, letters: Sequence[Letter]) -> None:
        """As one message. Raises UnavailableError."""
        self.send_text(text_of(letters, self._config), letters[0].owner)

    def send_text(self, text: Text, owner: str) -> None:
        to = self.settings.owners.replace(_OWNER, owner) if owner else ""
        self._channel.send(f"[{self._config.namespace}] {text.title}", text.body, text.tone, to)


def destinations_of(config: Config) -> dict[str, Destination]:
    """Raises UsageError, also for a wrong rule or report."""
    rules = [*rules_of(config), *config.rules]
    destinations = {name: Destination(config, name, rules) for name in config.notify}
    for name in config.reports:
        Schedule(config, name)
    return destinations


def send_trial(config: Config, name: str, owner: str) -> None:
    if name not in config.notify:
        none = UsageError("the config has no [notify.NAME] table; give its file with --config")
        raise unknown("destination", name, config.notify) if config.notify else none
    destination = destinations_of(config)[name]
    if destination.settings.owners and not re.fullmatch(LOGIN, owner):
        raise UsageError(
            f"notify.{name} is for the owners of jobs, so give --owner, of letters, digits, . _ and -"
        )
    if owner and not destination.settings.owners:
        raise UsageError(f"--owner is for a destination with `owners`, and notify.{name} has none")
    body = f"This is a trial of notify.{name}, sent from {config.origin} by `condorbus findings --test`."
    destination.send_text(Text("Trial message", body, "info"), owner)
