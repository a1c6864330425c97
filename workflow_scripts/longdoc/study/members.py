"""Which finished runs an ensemble reads, and whether they have changed since it did."""

from pathlib import Path

from longdoc.files import file_digest, read_record
from longdoc.study.paths import Paths
from longdoc.study.settings import Settings

_RUN_FORMAT = 1


def member_seed(paths: Paths, corpus: str, member: Settings, seed: int, first: int) -> int:
    """If every seed gives the same model, any finished one serves, and failing that `first`."""
    if member.kind.is_seeded:
        return seed
    folder = paths.run(corpus, member.name, seed).parent
    names = (file.parent.name.removeprefix("seed") for file in folder.glob("seed*/metrics.json"))
    finished = sorted(int(name) for name in names if name.isdecimal())
    with_model = [each for each in finished if paths.run_model(corpus, member.name, each).exists()]
    return next(iter(with_model or finished), first)


def changed_members(paths: Paths, corpus: str, record: Path) -> list[str]:
    """Of a finished ensemble: the runs that were deleted or trained again since."""
    changed = []
    for member in read_record(record, _RUN_FORMAT).get("members", []):
        file = paths.metrics(corpus, member["run"], member["seed"])
        if not file.exists() or file_digest(file) != member["sha256"]:
            changed.append(member["run"])
    return changed
