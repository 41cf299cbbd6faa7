"""Says once why a user's jobs are being held. Put your mail or chat call in place of `print`.

python examples/held_jobs.py [FILE]     # finds the bus by CONDORBUS_BROKER, as the commands do

FILE remembers the causes that have been reported, so a restart repeats none.
"""

import json
import sys
from pathlib import Path

from condorbus.consumers import subscribe

QUIET_SECONDS = 86400
"""A cause is reported again if it comes back after this long."""


def main(memory: Path) -> None:
    last_seen: dict[str, int] = json.loads(memory.read_text()) if memory.exists() else {}
    for message in subscribe("record.*.job_event", name="held-jobs", where="event=held"):
        for event in message.ads:
            # `HoldCause` is the reason without what differs from job to job, such as hosts and numbers.
            cause = f"{message.pool}: jobs of {event.get('Owner')!r} are held: {event.get('HoldCause')!r}"
            if "HoldCause" in event:
                if event["time"] > last_seen.get(cause, 0) + QUIET_SECONDS:
                    print(f"{cause}, such as {event['GlobalJobId']!r}", flush=True)
                last_seen[cause] = max(event["time"], last_seen.get(cause, 0))
        # The message is acknowledged only after this, when the loop asks for the next.
        draft = memory.with_name(f"{memory.name}.new")
        draft.write_text(json.dumps(last_seen))
        draft.replace(memory)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "held_jobs.json"))
