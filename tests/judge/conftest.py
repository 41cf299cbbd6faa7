from collections import Counter


def pytest_terminal_summary(terminalreporter):
    """How many answers the pools bore out, by reason."""
    tally = Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        tally.update(dict(report.user_properties).get("tally"))
    if tally:
        terminalreporter.section("answers of `why` that a pool bore out")
        for reason, count in sorted(tally.items()):
            terminalreporter.line(f"{count:6}  {reason}")
