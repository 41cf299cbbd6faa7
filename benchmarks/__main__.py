"""`make bench`. Each figure is printed as it is measured, and at the end as the median and range of the runs."""

import argparse
import os
from statistics import median

from tests.servers.rabbitmq import RabbitMQ
from tests.servers.search import usual_server
from tests.support import compile_source

from . import answers, audit, capacity, events, findings, history, live, pages, questions, service
from .ads import has_corpus
from .bench import TRIAL_SCALE, Bench

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(history.history, history.backlog, history.indexers, audit.audit, live.slots, live.jobs),
        *(events.events, events.schedds, findings.notify),
        *(service.hung, service.latency, service.idle, service.memory, questions.room),
        *(questions.questions, questions.searches, answers.why, answers.reasons, pages.pages),
        capacity.capacity,
    )
}


def report(bench: Bench) -> str:
    source = "the corpus" if has_corpus() else "made-up models"
    lines = [f"{os.cpu_count()} cores; ads from {source}; the median and range of {bench.runs} runs"]
    for work, runs in bench.results.items():
        lines += ["", work]
        for name in dict.fromkeys(name for figures in runs for name in figures):
            values = [figures.get(name, 0) for figures in runs]
            lines.append(f"  {name:<52}{median(values):9.1f}   ({min(values):.1f} to {max(values):.1f})")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"from {', '.join(BENCHMARKS)}; default: all"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the work")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    compile_source()
    with RabbitMQ() as broker, usual_server()(to_measure=options.scale > TRIAL_SCALE) as search:
        bench = Bench(broker, search, options.scale, options.runs)
        try:
            for name in options.names or BENCHMARKS:
                BENCHMARKS[name](bench)
        finally:
            print(report(bench))


if __name__ == "__main__":
    main()
