"""The reference tables say what the code does."""

import re
from types import SimpleNamespace

import msgspec
import pytest

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.common.config import loading, settings
from condorbus.common.messages import events
from condorbus.common.messages.message import Message
from condorbus.common.messages.topics import QUEUES
from condorbus.common.units import MIB
from condorbus.consumers.documents.jobfields import compatible_fields
from condorbus.consumers.notify.destinations import destinations_of
from condorbus.consumers.notify.rules import RULES
from condorbus.consumers.reports.slots.spreadsheet import GPU_COLUMNS
from condorbus.consumers.reports.summary import history
from condorbus.consumers.runtime.runner import Handler
from condorbus.consumers.state.scopes import Scopes
from condorbus.consumers.summaries import jobs, slots
from condorbus.consumers.summaries.tallies import summarise
from tests.consumers.engine.shelf import history_of

from .support import ROOT, job, message, schedd, slot

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def unmentioned(names, text):
    return [name for name in names if not re.search(rf"[`.\[]{re.escape(name)}[`.\]]", text)]


def field_names(*structs):
    return [field.name for struct in structs for field in msgspec.structs.fields(struct)]


def test_every_config_key_is_documented():
    structs = (
        settings.Config,
        settings.Access,
        settings.Pool,
        settings.AdOptions,
        settings.Secrets,
        settings.Index,
        settings.RecordLog,
        settings.HostMap,
        settings.Slots,
        settings.Metrics,
        settings.Check,
    )
    assert unmentioned(field_names(*structs), page("configuration")) == []


def test_every_rule_and_its_keys_are_documented():
    names = [*RULES, *field_names(settings.RuleOptions, settings.Destination)]
    assert unmentioned(names, page("findings")) == []


def test_the_example_configs_load(tmp_path):
    examples = [
        text for each in PAGES for text in re.findall(r"```toml\n(.*?)```", each.read_text(), re.DOTALL)
    ]
    assert examples
    for text in examples:
        (tmp_path / "c.toml").write_text(text)
        assert (config := loading.load({"config": str(tmp_path / "c.toml")})) != loading.load()
        assert destinations_of(config).keys() == config.notify.keys()


def test_every_message_field_kind_and_queue_is_documented():
    text = page("messages")
    assert unmentioned([*field_names(Message, events.Poll), *KINDS], text) == []
    for queue in QUEUES:
        [row] = [line for line in text.splitlines() if line.startswith(f"| `NS.{queue.name}`")]
        assert unmentioned(queue.bindings, row) == []
        assert f" {queue.max_bytes // MIB} MiB | {'refuses' if queue.refuses else 'drops'}" in row


def test_the_lean_projections_are_documented():
    listed = dict(
        re.findall(r"^- \*\*(\w+)\*\*: (.*?)(?=^- |\Z)", page("messages"), re.DOTALL | re.MULTILINE)
    )
    documented = {kind: tuple(re.findall(r"`(\w+)`", names)) for kind, names in listed.items()}
    documented["epoch"] = (*documented["job"][: documented["job"].index("DAG_Status")], *documented["epoch"])
    assert documented == {kind.name: kind.lean for kind in KINDS.values() if kind.lean}


def test_every_summary_figure_is_documented():
    figures = [*summarise("slot", [slot("a", GPUs=1)])[0], *summarise("schedd", [schedd("a")])[0]]
    plain = [re.sub(r"^(claimed|idle)_(?!.*share)", "", name) for name in figures]
    assert unmentioned([*plain, *slots.DIMENSIONS], page("summaries")) == []


def test_every_figure_and_field_of_jobs_is_documented():
    ad = job(0, LastRemoteHost="slot1@a")
    [row] = history_of([ad], ["total"])
    bins = "|".join((*jobs.BINS, "older"))
    figures = [re.sub(rf".*_({bins})$", r"\1", name) for name in (*summarise("job", [ad], 0)[0], *row)]
    assert unmentioned([*figures, *jobs.DIMENSIONS, *history.DIMENSIONS], page("summaries")) == []
    assert unmentioned([*compatible_fields(ad), *field_names(events.Gap)], page("jobs")) == []
    assert unmentioned(OWN_FIELDS, page("jobs") + page("fields")) == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path for path in PAGES[1:] if f"]({path.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize(
    "path",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "compose/README.md"],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_links_lead_somewhere(path):
    broken = []
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
        file = path.parent / target if target else path
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor and file.exists() else []
        if not file.exists() or anchor not in [
            "",
            *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings),
        ]:
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_spreadsheets_columns_are_documented_in_order():
    cells = re.findall(
        r"\| ([A-Z][\w ]+) \| `(\w+)`", page("reports").partition("Columns 1 to")[2].partition("##")[0]
    )
    assert cells[::2] + cells[1::2] == [column[:2] for column in GPU_COLUMNS]


def test_the_files_that_the_pages_name_exist():
    pages = "".join(path.read_text() for path in PAGES)
    named = re.findall(r"`((?:cli|common|consumers|producers|tests)/[\w/.]+)`", pages)
    assert len(named) > 30
    assert [name for name in named if not ((ROOT / name).exists() or (ROOT / "tests" / name).exists())] == []


def test_the_consumer_that_the_architecture_shows_works():
    said = []
    names = {
        "Handler": Handler,
        "Scopes": Scopes,
        "log": SimpleNamespace(info=lambda *words: said.append(words)),
    }
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1], names)
    counter = names["Counter"](None, None, None)
    counter.take_over()
    for each in (message([slot("a")], at=1, batches=None), message([slot("b")], at=1, batch=1, batches=2)):
        counter.handle(each)
    assert [words[-1] for words in said] == [2]
