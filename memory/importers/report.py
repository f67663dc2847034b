"""What an import did."""

from dataclasses import dataclass, field

from ...config.wording import counted


@dataclass
class ImportReport:
    """The counts of one import: a history's messages, a document's passages, or items."""

    path: str
    kind: str = "history"
    format: str = ""
    imported: int = 0
    already_stored: int = 0
    erased: int = 0
    """Those that the owner had erased, and that stay so."""
    replaced: int = 0
    """Passages of the file's last version that this one no longer has."""
    empty: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    """What else was left out, by its reason."""
    threads: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count

    @property
    def others(self) -> dict[str, int]:
        return {
            "already stored": self.already_stored,
            "erased before": self.erased,
            "replaced": self.replaced,
            "empty": self.empty,
        }

    def __str__(self) -> str:
        unit = {"history": "message", "document": "passage"}.get(self.kind, "item")
        others = "".join(f", {count:,} {why}" for why, count in self.others.items() if count)
        line = f"{self.path}: {counted(self.imported, unit)} imported{others}"
        if self.threads:
            many = f"{len(self.threads):,} threads"
            line += f" (thread {self.threads[0]})" if len(self.threads) == 1 else f" ({many})"
        if skipped := ", ".join(f"{why} ({count:,})" for why, count in self.skipped.items()):
            line += f". Skipped: {skipped}"
        return " ".join([f"{line}.", *self.notes])
