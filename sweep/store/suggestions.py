"""The part of the space that a study has learnt from its function's calls to `suggest_*`."""

from collections.abc import Iterable

from sweep.spec.domains import Domain, outline
from sweep.spec.suggested import StoredDomain, domain_from


class SuggestedSpace:
    """The domains that trials have asked for, by name.

    Attributes:
        outlines: For tables and charts, a domain that spans all those of each name.
        asked: The one domain that the latest code asks for, or None where that varies.
        latest: The domain of the latest call. Trials share it, rather than each keeping a copy.
        revision: That of the latest code that has asked for anything.
        given, read: The declared parameters that complete trials had, and that any trial read.
    """

    def __init__(self) -> None:
        self.outlines: dict[str, Domain] = {}
        self.asked: dict[str, Domain | None] = {}
        self.latest: dict[str, StoredDomain] = {}
        self.revision = self._reads_revision = 0
        self.given: set[str] = set()
        self.read: set[str] = set()

    def note_reads(self, read: Iterable[str], given: Iterable[str], revision: int) -> None:
        """Takes in an attempt that ended, having `read` these of the declared parameters."""
        if revision != self._reads_revision:
            self.given, self.read, self._reads_revision = set(), set(), revision
        self.given.update(given)
        self.read.update(read)

    def note(self, name: str, stored: StoredDomain, revision: int) -> bool:
        """Takes in one call, by that `revision` of the code. Says whether `outlines` changed."""
        if revision != self.revision:
            self.asked, self.latest, self.revision = {}, {}, revision
        if self.latest.get(name) == stored:
            return False
        self.latest[name], domain = stored, domain_from(stored)
        if self.asked.setdefault(name, domain) != domain:
            self.asked[name] = None
        before = self.outlines.get(name)
        self.outlines[name] = outline([before, domain]) if before and before != domain else domain
        return self.outlines[name] != before
