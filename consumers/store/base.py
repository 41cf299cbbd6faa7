"""What both stores do. Every method may raise UnavailableError, and is safe to call again after it.

Indices are named without the namespace. A pattern is a name, perhaps with `*`; a missing index is empty.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.values import Ad

from .aggregates import Figure, Key, Order
from .conditions import Predicate, PythonPredicate

if TYPE_CHECKING:
    from .local.segment import Segment
    from .local.segments import Segments


class Put(NamedTuple):
    into: str
    id: str
    document: Ad
    replace: bool = True
    """If not, the first writer wins."""


class Delete(NamedTuple):
    into: str
    id: str


class Store(Protocol):
    is_embedded: bool

    def check(self) -> str:
        """Prove that the store answers and has a format we know. Returns a description of it."""

    def names(self, token: str) -> set[str]:
        """Two stores that share one of these are the same. `token` is a random text that this one keeps."""

    def prepare(self) -> bool:
        """Install this release's templates. False if the account may not, which does not stop it writing."""

    def map_fields(self, index: str, fields: Mapping[str, FieldType]) -> None:
        """Make these fields searchable in the documents written from now on."""

    def write(self, changes: Iterable[Put | Delete], *, in_order: bool = True) -> None:
        """Block until all are durable. If the store refuses some for good, RejectedError follows the rest.

        Whatever makes the changes may use the store meanwhile. Without `in_order`, they may land in any order.
        """

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        """The documents that exist, as last written."""

    def search(
        self,
        pattern: str,
        where: Sequence[Predicate] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
    ) -> Iterator[Ad]:
        """Every match, streamed. Conditions may name searchable fields only. It can lag until `refresh`.

        A document has at least those of `fields` that it has in the store.
        """

    def segments(self, pattern: str, where: Sequence[Predicate] = ()) -> "Segments":
        """For DuckDB: at least the documents that pass."""

    def at_one_moment(self) -> AbstractContextManager[None]:
        """In the block, this thread's reads all see one moment of the embedded store. Wait for no person there."""

    def group(
        self,
        pattern: str,
        where: Sequence[Predicate],
        keys: Sequence[Key],
        figures: Sequence[Figure],
        on_estimate: Callable[[Figure], object] = id,
    ) -> Iterator[tuple[Any, ...]]:
        """The keys and figures of each group, in any order; with no keys, one row.

        Before the first row, `on_estimate` gets each figure that will not be exact.
        """

    def scan(self, index: str) -> Iterator[tuple[str, Ad]]:
        """The id and the whole of each document, in any order. Its user may write meanwhile."""

    def count(self, pattern: str, where: Sequence[Predicate] = ()) -> int: ...

    def refresh(self, pattern: str = "*") -> None:
        """Make all that was written visible to `search` and `count`."""

    def indices(self, pattern: str) -> list[str]:
        """Only those in our format."""

    def drop(self, index: str) -> None: ...

    def erase_deleted(self) -> None:
        """Block until what was deleted or replaced has left the disk too."""

    def seal(self, *, everything: bool = True) -> None:
        """Block until the embedded store's records are in files: all of them, or those that are due."""

    def damage(self) -> "list[Segment]":
        """What the embedded store has set aside. Those documents are lost until they are written again."""

    def verify(self, on_progress: Callable[[int], object]) -> list[str]:
        """Checks every checksum of the embedded store, and adds to its `damage`. Returns what else is wrong."""

    def accept_damage(self, lost: "Collection[Segment]") -> None:
        """Gives up what these segments had."""

    def close(self) -> None: ...


class SearchServer(Store, Protocol):
    def search(
        self,
        pattern: str,
        where: Sequence[Predicate | PythonPredicate] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
        after: Sequence[Any] = (),
    ) -> Iterator[Ad]:
        """`after` has a value for each key of the order, and only the documents that sort later come."""

    def values(self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]) -> Iterator[Ad]:
        """Just these fields of each match, as they are grouped by, and far sooner than `search`. Ask `can_arrange`."""

    def can_arrange(self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]) -> bool:
        """Whether it can sort and group these documents exactly by these searchable fields."""
