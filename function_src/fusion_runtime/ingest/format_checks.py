"""Detection of a file whose cells contradict a column's declared date order or decimal mark.

Type conversion cannot detect it: `03/01/2026` and `1.234` are valid in both formats, and only the column's other cells
show which applies. The compiler supplies the regexes, in `stack.compiler.recipes.format_checks`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import CONFIRMATIONS_PER_TYPO, FileLayout, FormatCheck
from fusion_runtime.ingest.limits import InvalidFileError

# With this many confirming cells, a batch is scanned in full only if its sample holds a contradicting cell.
_MIN_CONFIRMATIONS_FOR_SAMPLING = 10
_SAMPLE_SIZE = 256

# Type conversion accepts `1.234.567` under either decimal mark.
_REPEATED_MARK_REGEX = "^[^.,]*(([.][^.,]*){2,}|(,[^.,]*){2,})$"

# Cell counts by matching format. `rejected` counts the `alternative` cells that type conversion rejects.
type _MatchCounts = Counter[Literal["declared", "alternative", "both", "rejected"]]


def check_formats(batches: Iterable[pa.RecordBatch], layout: FileLayout) -> Iterator[pa.RecordBatch]:
    """Yield `batches` unchanged, and raise `InvalidFileError` after the last one if a column contradicts its format."""
    checks = {field.name: field.format_check for field in layout.fields if field.format_check}
    counts: dict[str, _MatchCounts] = {name: Counter() for name in checks}
    for batch in batches:
        for name, check in checks.items():
            counts[name] += _count_batch_matches(batch[name], check, counts[name]["declared"])
        yield batch
    for name, check in checks.items():
        if _is_contradicted(counts[name]):
            cell_count = counts[name]["alternative"]
            raise InvalidFileError(
                f"column '{name}' does not have the declared {check.subject}: {cell_count:,} of its cells have "
                f"{check.alternative}, so others would be misread; correct the file or the column's "
                f"`{'format' if check.subject == 'date order' else 'decimal_mark'}`"
            )


def _is_contradicted(counts: _MatchCounts) -> bool:
    is_harmless = counts["rejected"] <= 1 and not counts["both"]
    return counts["alternative"] * CONFIRMATIONS_PER_TYPO > counts["declared"] and not is_harmless


def _count_batch_matches(cells: pa.Array, check: FormatCheck, confirmation_count: int) -> _MatchCounts:
    if check.subject == "decimal mark" and _has_only_digits(cells[:_SAMPLE_SIZE]) and _has_only_digits(cells):
        return Counter()
    if (stride := len(cells) // _SAMPLE_SIZE) > 1:
        sample_counts = _count_cell_matches(cells.take(pa.arange(0, len(cells), stride)), check)
        estimated_counts: _MatchCounts = Counter({key: count * stride for key, count in sample_counts.items()})
        if confirmation_count + sample_counts["declared"] < _MIN_CONFIRMATIONS_FOR_SAMPLING:
            # Unconfirmed columns, such as the first of each month, usually have few distinct cells.
            estimated_counts |= _count_cell_matches(pc.unique(cells), check)
        if not estimated_counts["alternative"]:
            return estimated_counts
    return _count_cell_matches(cells, check)


def _has_only_digits(cells: pa.Array) -> bool:
    return not pc.ascii_is_decimal(cells).false_count


def _count_cell_matches(cells: pa.Array, check: FormatCheck) -> _MatchCounts:
    matches_declared = pc.match_substring_regex(cells, check.declared_regex)
    matches_alternative = pc.match_substring_regex(cells, check.alternative_regex)
    both_count = pc.and_(matches_declared, matches_alternative).true_count
    counts: _MatchCounts = Counter(
        {"declared": matches_declared.true_count, "alternative": matches_alternative.true_count, "both": both_count}
    )
    counts.subtract({"declared": both_count, "alternative": both_count})
    counts["rejected"] = counts["alternative"]
    if counts["alternative"] and check.subject == "decimal mark":
        counts["rejected"] -= pc.match_substring_regex(
            cells.filter(matches_alternative), _REPEATED_MARK_REGEX
        ).true_count
    return counts
