"""Parsing of one block of delimited text.

Arrow's reader parses a well-formed block directly. It cannot keep a short or long row without a Python callback, and it
accepts any quoting, so any other block is first split into records and classified by regular expressions.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fusion_runtime.ingest.decoding import normalize_line_ends
from fusion_runtime.ingest.formats.delimited.quoting import QuoteRepairer
from fusion_runtime.ingest.header import Header
from fusion_runtime.ingest.non_data_rows.blank_and_header_rows import BlankOrHeaderMatcher, escape_as_hex

_OPEN_QUOTED_CELL = r'"(?:[^"]|"")*'
_RECORD_END_MARKER = b"\xff"  # never occurs in UTF-8


@dataclass(frozen=True)
class RecordTexts:
    """The text of a block's non-empty records."""

    texts: pa.Array
    is_valid: pa.Array
    valid_texts: pa.Array
    follows_blank: pa.Array  # for each valid record, whether an empty row separates it from the previous one


@dataclass(frozen=True)
class ParsedBlock:
    text: bytes  # the block without `incomplete_record`
    columns: Mapping[int, pa.Array]  # the cells of the valid records, by column index
    records: RecordTexts | None = None  # None if Arrow read the block directly, so every record is valid
    incomplete_record: bytes = b""  # a last record whose quote is still open

    @property
    def valid_count(self) -> int:
        return len(self.columns[0])

    @property
    def record_count(self) -> int:
        return len(self.records.texts) if self.records else self.valid_count


class BlockParser:
    """A parser of rows of `width` cells, of which those past the header's must be empty.

    It returns the declared columns and `extra_indexes`. `is_generated` is true if the csv module wrote the text.
    """

    def __init__(
        self, header: Header, width: int, extra_indexes: Collection[int], *, is_spaced: bool, is_generated: bool
    ) -> None:
        delimiter, header_width = header.row.delimiter, min(width, len(header.row.cells))
        self._row_matcher = BlankOrHeaderMatcher(header.row.cells, delimiter)
        self.repairer = QuoteRepairer(delimiter, width, is_spaced)
        self._selected_indexes = sorted(
            {0, *extra_indexes, *(index for index in header.column_indexes if index is not None)}
        )
        self._trailing_indexes = range(header_width, width)
        self._names = [str(index) for index in range(width)]
        self._parse_options = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        included_names = [str(index) for index in (*self._selected_indexes, *self._trailing_indexes)]
        self._convert_options = pyarrow.csv.ConvertOptions(
            include_columns=included_names,
            column_types=dict.fromkeys(included_names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        )
        separator = escape_as_hex(delimiter)
        padding = "[" + escape_as_hex(" \t".replace(delimiter, "")) + "]*"
        unquoted_cell = rf'[^"{separator}\n][^{separator}\n]*'
        strict_cell = rf'(?:{_OPEN_QUOTED_CELL}"{padding}|{unquoted_cell}|)'
        self._valid_record_regex = f"^{strict_cell}{_repeat_pattern(separator + strict_cell, header_width - 1)}"
        self._valid_record_regex += f"{_repeat_pattern(separator, width - header_width)}$"
        # Text may follow a closing quote, but not in a cell of several lines: there it shows that the quote opens a
        # later cell, and that the first was never closed.
        cell = rf'(?:{strict_cell}|"(?:[^"\n]|"")*"{unquoted_cell})'
        self._incomplete_record_regex = rf"^(?:{cell}{separator})*{_OPEN_QUOTED_CELL}$"
        self._record_regex = rf"(?:{cell}{separator})*(?:{cell}\n|[^\n]*\n)"
        self._record_or_remainder_regex = rf"(?:{cell}{separator})*(?:{cell}\n|{_OPEN_QUOTED_CELL}$|[^\n]*\n)"
        # Two unescaped quotes can enclose complete rows. This selects the candidates for `is_multiple_rows`.
        line = rf"[^{separator}\n]*" + _repeat_pattern(rf"{separator}[^{separator}\n]*", width - 1)
        may_have_unescaped_quotes = width > 1 and not is_generated and not header.is_correction
        self._merged_rows_regex = rf"(?s)^{line}\n(?:.*\n)?{line}$" if may_have_unescaped_quotes else None
        # A cell with fewer separators than a row cannot enclose a row.
        text_without_separator = rf'(?:[^"{separator}]|"")*'
        separated_texts = f"(?:{separator}{text_without_separator}){{0,{min(8, max(0, width - 2))}}}"
        safe_cell = rf'(?:"{text_without_separator}{separated_texts}"|"(?:[^"\n]|"")*"|{unquoted_cell}|)'
        self._safe_quoting_regex = rf"^(?:{safe_cell}[{separator}\n])*$"
        self._spacing_regex = rf'({_OPEN_QUOTED_CELL}(?:"|$))|({separator}) +' if is_spaced else None

    def parse(self, block: bytes) -> ParsedBlock:
        """Parse a block that starts at a record boundary and does not end the file."""
        if self._spacing_regex:
            block = pc.replace_substring_regex(_to_binary_array(block), self._spacing_regex, r"\1\2")[0].as_py()
        return self._parse_well_formed(block) or self.split_records(block, ends_file=False)

    def _parse_well_formed(self, block: bytes) -> ParsedBlock | None:
        if b'"' in block:
            block = normalize_line_ends(block)
            if not _has_match(block, self._safe_quoting_regex):
                return None
        try:
            columns = self._read_columns(pa.py_buffer(block))
        except pa.ArrowInvalid:
            return None
        if any(columns[index].null_count < len(columns[0]) for index in self._trailing_indexes):
            return None
        if self._row_matcher.has_candidates([columns[index] for index in self._selected_indexes]):
            return None
        return ParsedBlock(block, columns)

    def split_records(self, block: bytes, ends_file: bool = True) -> ParsedBlock:
        """Parse `block` record by record. This is the slow path, whose result always has `records`."""
        block = normalize_line_ends(block)
        records = pc.split_pattern(_to_binary_array(block), b"\n").values[:-1]
        is_valid = pc.match_substring_regex(records, self._valid_record_regex)
        incomplete_record = b""
        if b'"' in block and is_valid.false_count:
            is_fragment = pa.repeat(False, len(records))
            if pc.match_substring_regex(records.filter(pc.invert(is_valid)), self._incomplete_record_regex).true_count:
                records, incomplete_record = self._join_lines(block, ends_file)
                records, is_fragment = self._split_merged_rows(records)
                is_valid = pc.match_substring_regex(records, self._valid_record_regex)
            records = self._repair_quotes(records, is_valid)
            is_valid = pc.and_not(pc.match_substring_regex(records, self._valid_record_regex), is_fragment)
        is_blank, is_header = self._row_matcher.find_rows(records)
        is_non_empty = pc.invert(is_blank)
        is_valid = pc.and_not(is_valid, is_header).filter(is_non_empty)
        blank_counts = pc.cumulative_sum(is_blank.cast(pa.int32())).filter(is_non_empty).filter(is_valid)
        follows_blank = pc.fill_null(pc.greater(pc.pairwise_diff(blank_counts), 0), False)
        records = records.filter(is_non_empty)
        valid_texts = records.filter(is_valid)
        # The empty first line prevents Arrow from raising on empty input, and from dropping a byte-order mark in a
        # cell.
        lines = pa.concat_arrays([pa.array([b"", b""]), valid_texts])
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), b"\n")[0].as_buffer()
        complete_text = block[: len(block) - len(incomplete_record)]
        return ParsedBlock(
            complete_text,
            self._read_columns(text),
            RecordTexts(records, is_valid, valid_texts, follows_blank),
            incomplete_record,
        )

    def _join_lines(self, block: bytes, ends_file: bool) -> tuple[pa.Array, bytes]:
        """Return the complete records, which may span lines, and the text of an incomplete last record."""
        pattern = self._record_regex if ends_file else self._record_or_remainder_regex
        marked_block = pc.replace_substring_regex(_to_binary_array(block), pattern, rb"\0" + _RECORD_END_MARKER)
        records = pc.split_pattern(marked_block, b"\n" + _RECORD_END_MARKER).values[:-1]
        if not ends_file and _has_match(last_record := records[-1].as_py(), self._incomplete_record_regex):
            return records[:-1], last_record + b"\n"
        return records, b""

    def _split_merged_rows(self, records: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Split each record that contains multiple rows.

        The returned mask marks lines that may be the end of a multi-line cell.
        """
        candidates = (
            records.filter(pc.match_substring_regex(records, self._merged_rows_regex))
            if self._merged_rows_regex
            else []
        )
        merged_records = {
            record for candidate in candidates if self.repairer.is_multiple_rows(record := candidate.as_py())
        }
        if not merged_records:
            return records, pa.repeat(False, len(records))
        lines: list[bytes] = []
        is_fragment: list[bool] = []
        for record in records.to_pylist():
            parts = record.split(b"\n") if record in merged_records else [record]
            lines += parts
            is_fragment += [*[False] * (len(parts) - 1), len(parts) > 1 and not self.repairer.is_tab_separated]
        return pa.array(lines, pa.binary()), pa.array(is_fragment)

    def _repair_quotes(self, records: pa.Array, is_valid: pa.Array) -> pa.Array:
        is_candidate = pc.and_not(pc.match_substring(records, '"'), is_valid)
        repaired_records = [
            self.repairer.repair_record(record) or record for record in records.filter(is_candidate).to_pylist()
        ]
        return (
            pc.replace_with_mask(records, is_candidate, pa.array(repaired_records, pa.binary()))
            if repaired_records
            else records
        )

    def _read_columns(self, text: pa.Buffer) -> dict[int, pa.Array]:
        options = pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=text.size + 1)
        table = pyarrow.csv.read_csv(text, options, self._parse_options, self._convert_options)
        return {
            int(name): column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for name, column in zip(table.column_names, table.columns, strict=True)
        }


def _to_binary_array(block: bytes) -> pa.Array:
    return pa.array([block], pa.binary())


def _has_match(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(_to_binary_array(text), pattern).true_count)


def _repeat_pattern(pattern: str, repeat_count: int) -> str:
    """Return a regex for `repeat_count` repetitions of `pattern`, in groups because RE2 allows at most 1,000."""
    return "".join(f"(?:{pattern}){{{min(1000, repeat_count - start)}}}" for start in range(0, repeat_count, 1000))
