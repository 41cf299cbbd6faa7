"""Every setting, with its default. `loading` reads them; `docs/configuration.md` explains them."""

import socket
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
import platformdirs

from condorbus.common.ads.kinds import DEFAULT_KINDS, KINDS, Kind
from condorbus.common.messages.findings import Severity
from condorbus.common.messages.topics import LOG_BYTES
from condorbus.common.units import parse_zone

T = TypeVar("T")
Duration = Annotated[float, msgspec.Meta(ge=0, le=100 * 365 * 86400, title="duration")]
Period = Annotated[float, msgspec.Meta(ge=0.01, le=30 * 86400, title="duration")]
Size = Annotated[int, msgspec.Meta(ge=0, le=1 << 50, title="size")]
Uid = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
Price = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Reader = Literal["auto", "files", "condor_history", "bindings"]
Parameters = dict[str, str | bool | int | float]
TOKEN, TOKEN_FILE = "token", "token_file"
"""Among a pool's parameters, where HTCondor's own are in capitals. They never enter an environment."""


class Access(msgspec.Struct, frozen=True, kw_only=True):
    """How to log in to a server, and how to know that it is the right one."""

    password: str = ""
    password_file: str = ""
    api_key: str = ""
    api_key_file: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    verify: bool = True


class AdOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How one kind of ad is read. None leaves the choice to the wider setting."""

    interval: Period | None = None
    timeout: Period | None = None
    constraint: str | None = None
    projection: list[str] | None = None
    extra: list[str] | None = None
    reader: Reader | None = None
    files: dict[str, str] | None = None


class Pool(msgspec.Struct, frozen=True, kw_only=True):
    collectors: list[str] = []
    kinds: list[str] | None = None
    interval: Period | None = None
    timeout: Period | None = None
    warmup: Duration | None = None
    htcondor: Parameters = {}
    ads: dict[str, AdOptions] = {}
    schedds: list[str] | None = None
    schedd_constraint: str = ""
    startds: list[str] | None = None
    startd_constraint: str = ""
    local: bool = False
    token: str = ""
    token_file: str = ""


class Secrets(msgspec.Struct, frozen=True, kw_only=True):
    drop: tuple[str, ...] = ()
    keep_environment: bool = False


class Index(msgspec.Struct, frozen=True, kw_only=True):
    field_budget: Annotated[int, msgspec.Meta(ge=0, le=5000)] = 2000
    promote: list[str] = []
    sample_interval: Duration = 900
    keep_samples: Duration = 30 * 86400
    keep_summaries: Duration = 400 * 86400
    keep_events: Duration = 90 * 86400
    keep_job_events: Duration = 90 * 86400
    keep_records: Duration = 0


class RecordLog(msgspec.Struct, frozen=True, kw_only=True):
    keep: Annotated[float, msgspec.Meta(ge=1, le=100 * 365 * 86400, title="duration")] = 30 * 86400
    size: Size = LOG_BYTES


class HostMap(msgspec.Struct, frozen=True, kw_only=True):
    pinned: dict[str, list[str]] = {}
    defaults: dict[str, list[str]] = {}
    file: str = ""


class Slots(msgspec.Struct, frozen=True, kw_only=True):
    columns: list[str] = []


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    prefix: str | None = None
    select: list[str] = []
    max_retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 2
    retry_delay: Duration = 1


class Check(msgspec.Struct, frozen=True, kw_only=True):
    pools: list[str] | None = None
    interval: Period = 300
    daemons: list[str] = []
    expect_machines: list[str] = []
    state: str = ""
    activity: str = ""
    require: str = ""
    constraint: str = ""
    not_overloaded: list[str] = []


class RuleOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """None leaves the choice to the rule. With a `kind`, it is a site's own rule."""

    enabled: bool | None = None
    severity: Severity | None = None
    after: Duration | None = None
    resolve_after: Duration | None = None
    threshold: Annotated[float, msgspec.Meta(ge=0)] | None = None
    pools: list[str] | None = None
    ignore: list[str] = []
    kind: str = ""
    where: str = ""
    since: Duration = 0
    by: list[str] = []
    show: str = "count"
    above: float | None = None
    below: float | None = None
    interval: Period = 60
    says: str = ""
    remedy: str = ""


class Destination(msgspec.Struct, frozen=True, kw_only=True):
    url: str = ""
    url_file: str = ""
    severity: Severity = "warning"
    pools: list[str] | None = None
    rules: list[str] | None = None
    owners: str = ""
    """A pattern for addresses. With it, the destination is for the owners of jobs, and gets no findings."""
    schedds: list[str] | None = None
    daily_cap: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10


class Accounts(msgspec.Struct, frozen=True, kw_only=True):
    file: str = ""
    day_first: bool | None = None
    """For dates such as 03/04/2026. None leaves it to the file's other dates."""


class Prices(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves a price as it was."""

    core_hour: Price | None = None
    gpu_hour: Price | None = None
    memory_gb_hour: Price | None = None
    gpu_models: dict[str, Price] = {}


class Rates(Prices, frozen=True, kw_only=True):
    currency: str = ""
    since: dict[str, Prices] = {}
    """By the date from which they hold."""


class ScheduledReport(msgspec.Struct, frozen=True, kw_only=True):
    cron: str = ""
    since: str = "last-month"
    until: str = ""
    where: str = ""
    pools: list[str] = []
    title: str = ""
    to: list[str] = []


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """The settings in force for one kind in one pool."""

    kind: Kind
    interval: float
    timeout: float
    constraint: str
    projection: tuple[str, ...]
    """What a snapshot or record holds; empty for the whole ad."""
    lean: bool
    """Whether the ads have more to tell than `projection`."""
    optional: bool = False
    """A daemon that keeps no such records is then no failure."""
    reader: Reader = "auto"
    files: dict[str, str] = {}

    @property
    def lean_names(self) -> set[str]:
        """In lower case, what a lean ad and its whole form have in common. Empty where there is one form."""
        return {name.lower() for name in self.projection if self.lean}


class Config(msgspec.Struct, frozen=True, kw_only=True):
    namespace: str = "condorbus"
    data_dir: str = msgspec.field(default_factory=lambda: platformdirs.user_data_dir("condorbus"))
    broker: str = ""
    search: str = ""
    broker_access: Access = Access()
    search_access: Access = Access()
    kibana: str = ""
    kibana_access: Access = Access()
    listen: str = ""
    page_listen: str = ""
    page_accounts: list[str | Uid] = []
    page_url: str = ""
    page_open: bool = False
    page_timeout: Period = 30
    timezone: str = "UTC"
    log_format: Literal["text", "json"] = "text"
    origin: str = msgspec.field(default_factory=socket.gethostname)
    compress: bool = True
    kinds: list[str] | None = None
    interval: Period | None = None
    timeout: Period | None = None
    warmup: Duration = 900
    expire_after: Duration = 3600
    workers: Annotated[int, msgspec.Meta(ge=2, le=256)] = 32
    shard: str = "0/1"
    htcondor: Parameters = {}
    ads: dict[str, AdOptions] = {}
    pools: dict[str, Pool] = {}
    secrets: Secrets = Secrets()
    index: Index = Index()
    record_log: RecordLog | None = None
    hostmap: HostMap = HostMap()
    slots: Slots = Slots()
    metrics: Metrics = Metrics()
    checks: dict[str, Check] = {}
    rules: dict[str, RuleOptions] = {}
    notify: dict[str, Destination] = {}
    accounts: Accounts = Accounts()
    rates: Rates | None = None
    reports: dict[str, ScheduledReport] = {}

    @property
    def directory(self) -> Path:
        """Where this namespace keeps its files."""
        return Path(self.data_dir).expanduser() / self.namespace

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)

    @property
    def pace(self) -> float:
        """Where pools are polled more often than usual, what follows from the polls takes this share of its time."""
        return max(0.05, min(1, (self.interval or 60) / 60))

    def kinds_of(self, pool: Pool) -> list[str]:
        return list(dict.fromkeys(pool.kinds or self.kinds or DEFAULT_KINDS))

    def readings(self, pool: Pool) -> list[Reading]:
        return [self.reading(pool, KINDS[name]) for name in self.kinds_of(pool)]

    def reading(self, pool: Pool, kind: Kind) -> Reading:
        """The narrowest setting wins: the pool's kind, the kind, the pool, then the top level."""
        near, far = pool.ads.get(kind.name, AdOptions()), self.ads.get(kind.name, AdOptions())
        chosen = _first(near.projection, far.projection, default=[])
        extra = _first(near.extra, far.extra, default=[])
        is_named = kind.name in (pool.kinds or self.kinds or ())
        lean = bool(kind.lean) and not chosen and not (kind.record and is_named)
        whole = not kind.made and ("*" in chosen or not (chosen or lean))
        return Reading(
            kind=kind,
            interval=_first(near.interval, far.interval, pool.interval, self.interval, default=kind.interval),
            timeout=_first(near.timeout, far.timeout, pool.timeout, self.timeout, default=kind.timeout),
            constraint=_first(near.constraint, far.constraint, default=""),
            projection=() if whole else tuple(dict.fromkeys((*kind.needs, *chosen, *extra))),
            lean=lean,
            optional=kind.name == "epoch" and not is_named,
            reader=near.reader or far.reader or "auto",
            files=_first(near.files, far.files, default={}),
        )

    def parameters(self, pool: Pool) -> dict[str, str]:
        """The HTCondor parameters for this pool's workers, and its token."""
        own = {name.upper(): str(value) for name, value in (self.htcondor | pool.htcondor).items()}
        tokens = {TOKEN: pool.token, TOKEN_FILE: pool.token_file}
        return own | {name: value for name, value in tokens.items() if value}


def _first(*values: T | None, default: T) -> T:
    return next((value for value in values if value is not None), default)
