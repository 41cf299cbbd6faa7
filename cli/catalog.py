"""Every command, by task. `--help` and `docs/cli.md` are made from this table."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    """The module in `commands/` that defines the command."""
    summary: str
    example: str
    """What follows the command's name."""


_POOL = "--pool mypool=cm.example.org"
TASKS = {
    "Collect data": {
        "demo": Entry("pipeline.demo", "Try condorbus on a simulated pool.", "--serve"),
        "run": Entry("pipeline.running", "Poll your pools and store what they report.", f"--once {_POOL}"),
        "import": Entry(
            "pipeline.importing", "Load saved ads or history files.", "history.old --pool mypool"
        ),
    },
    "Look at a pool": {
        "summary": Entry("answers.questions", "Add up cores, GPUs and jobs.", "--by site,user"),
        "query": Entry(
            "answers.questions", "Find, sort and group ads.", "job --where Status=Held --by Owner"
        ),
        "serve": Entry("answers.serve", "Show the pools in a browser.", "--listen 8618"),
        "nodes": Entry("answers.questions", "Find the machines on which jobs fail.", "--since 24h"),
        "slots": Entry("answers.slots", "List slots as a spreadsheet.", _POOL),
    },
    "Account for a period": {
        "usage": Entry(
            "answers.questions", "Report who used how much, and at what cost.", "--since 7d --by project"
        ),
        "capacity": Entry(
            "answers.questions", "Account for every core hour of the pool.", "--since last-month --by week"
        ),
        "report": Entry("answers.report", "Write the whole report.", "--since last-month --format html"),
    },
    "Follow jobs": {
        "why": Entry(
            "answers.questions", "Explain a job, or why the pool has idle jobs and cores.", "1234.0"
        ),
        "fit": Entry("answers.fit", "Count how many jobs of a size would fit.", "--cpus 4 --memory 16G"),
        "wait": Entry("answers.wait", "Wait for a job, cluster or DAG to end.", "1234 --give-up 12h"),
    },
    "Monitor": {
        "findings": Entry("monitoring.findings", "List what is wrong, or what has happened.", "--since 2h"),
        "status": Entry("monitoring.status", "Show whether condorbus is keeping up.", "--pool mypool"),
        "check": Entry("monitoring.check", "Check a pool, as a Nagios plugin.", f"{_POOL} --daemon schedd"),
        "metrics": Entry(
            "monitoring.metrics", "Feed Prometheus, Graphite or collectd.", f"{_POOL} --listen 9118"
        ),
        "canary": Entry("monitoring.canary", "Submit a test job and time it.", f"{_POOL} --no-store"),
        "kibana install": Entry(
            "monitoring.kibana", "Install the dashboards.", "--url http://localhost:5601"
        ),
        "kibana export": Entry("monitoring.kibana", "Print the dashboards as NDJSON.", "--for opensearch"),
    },
    "Build on the messages": {
        "tail": Entry(
            "pipeline.tail", "Print messages as they are published.", "'record.*.job_event' --since 1h"
        ),
        "schema": Entry("pipeline.schema", "Print the schema of the messages.", "record"),
    },
    "Map schedds to their collectors": {
        "hostmap show": Entry("answers.hostmap", "Show the stored host map.", "ap1.example.org"),
        "hostmap update": Entry("answers.hostmap", "Poll a pool into a map file.", f"map.json {_POOL}"),
        "hostmap export": Entry("answers.hostmap", "Merge the stored map into a file.", "map.json"),
        "hostmap import": Entry("answers.hostmap", "Merge a file into the stored map.", "map.json"),
    },
    "Run the parts separately": {
        "init": Entry(
            "pipeline.running", "Create the queues and index templates.", "--config condorbus.toml"
        ),
        "produce": Entry(
            "pipeline.running", "Poll and publish, without storing.", f"{_POOL} --broker amqp://localhost/"
        ),
        "consume": Entry("pipeline.running", "Run one consumer.", "index --broker amqp://localhost/"),
    },
    "Repair and clean up": {
        "backup": Entry("repair.backup", "Write all that is stored to a file.", "store.backup"),
        "restore": Entry("repair.backup", "Merge a backup into the store.", "store.backup"),
        "verify": Entry("repair.verify", "Check that every finished job is stored.", f"{_POOL} --until 10m"),
        "rewrite": Entry("repair.rewrite", "Remove secrets from the stored ads.", "--pool mypool"),
        "forget": Entry("repair.pools", "Remove a retired pool.", "oldpool"),
        "rename": Entry("repair.pools", "Move a pool's records to its new name.", "oldpool newpool"),
        "dead-letters list": Entry(
            "repair.deadletters", "List the messages that could not be handled.", "--json"
        ),
        "dead-letters replay": Entry("repair.deadletters", "Send them back to their queues.", ""),
        "dead-letters drop": Entry("repair.deadletters", "Delete them.", "--all"),
    },
}
ENTRIES = {name: entry for entries in TASKS.values() for name, entry in entries.items()}
MODULES = {name.split()[0]: entry.module for name, entry in ENTRIES.items()}
"""The module for each word that can follow `condorbus`."""


def examples(name: str) -> list[str]:
    """Whole command lines: one for a command, and one for each member of a group such as `hostmap`."""
    return [
        f"condorbus {each} {entry.example}".rstrip()
        for each, entry in ENTRIES.items()
        if name in (each, each.split()[0])
    ]
