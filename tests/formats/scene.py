"""The set-up in which a fixture is made and opened: a simulated pool, and a schedd's history file."""

from condorbus.common.config.settings import Config
from condorbus.producers.demo.daemons import SIMULATION
from condorbus.producers.demo.pool import COLLECTOR
from tests.support import Cli

KINDS = ("slot", "schedd", "job", "history")


def command_line(version, directory, broker="", search=""):
    config = Config(
        namespace=f"format_{version}", data_dir=str(directory), origin="fixture", broker=broker, search=search
    )
    cli = Cli(config, directory)
    cli.write_config(f"""
        [index]
        keep_samples = 0
        keep_summaries = 0
        keep_events = 0
        [pools.simulated]
        collectors = ["{COLLECTOR}"]
        htcondor.{SIMULATION} = "{directory}/simulation"
        [pools.spool]
        kinds = ["history"]
        ads.history.files = {{ ap = "{directory}/history" }}
    """)
    return cli


def drain(cli):
    for role in ("index", "hostmap", "summary"):
        cli("consume", role, "--drain")


def contents(cli):
    """What a user gets to see, by name."""
    seen = {f"{kind} {ad['pool']} {ad['key']}": ad for kind in KINDS for ad in cli.ads(kind)}
    # The fair share is not stored.
    rows = [row for row in cli.json("summary") if row["kind"] != "fair_share"]
    seen |= {f"summary {row['kind']} {row['by']} {row['key']}": row for row in rows}
    seen |= {f"host {name}": {"hosts": hosts} for name, hosts in cli.json("hostmap", "show").items()}
    return seen | {f"dead {each['routing_key']}": each for each in cli.json("dead-letters", "list")}
