"""A finding as a person reads it, in `findings` and in `status`."""

from collections.abc import Iterator
from datetime import tzinfo

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.units import ago
from condorbus.consumers.engine.tables import Paragraph


def paragraphs_of(finding: Ad, zone: tzinfo) -> Iterator[Paragraph]:
    """A table would break the commands in its remedy."""
    silenced = ", silenced" * bool(finding["silenced_until"])
    since = f"since {readable(finding['since'], DATE, zone)} ({ago(finding['since'])})"
    yield Paragraph(f"{finding['severity'].upper()} {finding['id']}, {since}{silenced}")
    yield Paragraph(finding["says"], "  ")
    yield from [Paragraph(finding["remedy"], "  - ")] * bool(finding["remedy"])
    yield Paragraph("")
