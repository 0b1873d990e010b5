"""The stages of direct mode, in which Spark reads a delimited file line by line.

Spark splits a file at any line, so a line alone does not show whether it continues a quoted cell. The closest earlier
line with an odd number of quotes, a boundary, does. Lines are joined to the boundaries of their block of the file and
of the previous block, which keeps the cost linear in the file size.
"""

from fusion_runtime.contract.staged_schema import CONFIRMATIONS_PER_TYPO, FILE_COLUMN, FormatCheck
from stack.compiler import plugins
from stack.compiler.builder import PipelineBuilder
from stack.compiler.recipes.delimited import build_header_directives, build_split_directives, build_unquoted_line
from stack.compiler.recipes.directive_builders import build_conditional, build_reject, build_set_column, escape_regex
from stack.compiler.recipes.format_checks import build_format_check
from stack.compiler.recipes.type_conversion import get_safe_identifier, wrap_with_safe_identifier
from stack.compiler.stages.error_edges import add_staging_sink
from stack.schema.types import BOOLEAN, LONG, STRING, Column, Schema
from stack.spec.stages import Source

LINE_SCHEMA = (Column("offset", LONG, nullable=False), Column("body", STRING), Column(FILE_COLUMN, STRING))
IS_FRAGMENT = Column("is_fragment", BOOLEAN)  # true or null
MARKED_LINE_SCHEMA = (*LINE_SCHEMA, IS_FRAGMENT)
REJECT_FRAGMENTS = build_reject(
    "is_fragment != null", "the line continues a quoted cell, which direct mode cannot read"
)

FRAGMENT_STAGE_SUFFIXES = ("boundaries", "pairs", "previous", "fragments", "lines")
MAX_MULTILINE_LENGTH = 20_000  # of a record with a quoted line break
_UNCLOSED_CELL_REASON = f"quoted_cell_is_not_closed_within_{MAX_MULTILINE_LENGTH}_characters"
_BLOCK_BYTES = 2**16  # exceeds the UTF-8 size of `MAX_MULTILINE_LENGTH` characters
_OFFSET, _, _FILE = LINE_SCHEMA
_POSITION_COLUMNS = (_FILE, _OFFSET, Column("line_end", LONG), Column("may_open", BOOLEAN))
_HAS_ODD_QUOTES = """(body.length() - body.replace('"', '').length()) % 2 == 1"""
_BLOCK = Column("block", STRING)
_BOUNDARY = Column("boundary", LONG)  # twice the line's offset, plus 1 if the line opens a quoted cell

# The sample is every line in a file's first `_FULL_SCAN_BYTES`, and about one in `_SAMPLE_MODULUS` after that.
_FULL_SCAN_BYTES = 2**18
_SAMPLE_MODULUS = 101
_REPEATED_MARK_REGEX = "[^.,]*([.][^.,]*[.][^,]*|,[^.,]*,[^.]*)"

# The formats that a cell fits. `repeated` is `alternative` for a cell such as `1.234.567`, which typing reads.
_CELL_CLASSES = ("declared", "alternative", "repeated", "both")
_FORMAT_KEY_COLUMNS = (Column(FILE_COLUMN, STRING), Column("column_index", STRING))
_CELL_CLASS_SCHEMA = (*_FORMAT_KEY_COLUMNS, Column("cell_class", STRING))
_CLASS_COUNT_SCHEMA = (*_FORMAT_KEY_COLUMNS, *(Column(name, LONG, nullable=False) for name in _CELL_CLASSES))
_IS_CONTRADICTED = f"(alternative + repeated) * {CONFIRMATIONS_PER_TYPO} > declared && (alternative > 1 || both > 0)"


def add_line_stages(builder: PipelineBuilder, name: str, source: Source) -> str:
    """Add the stages that follow the reader `name`, and return the one whose schema is `MARKED_LINE_SCHEMA`."""
    separator = escape_regex(source.delimiter)

    def add_wrangler(suffix: str, directives: list[str], input_stage: str, schema: Schema) -> str:
        plugin = plugins.build_wrangler(directives, schema, "fail-pipeline")
        return builder.add_stage(builder.generate_unique_name(f"{name}_{suffix}"), plugin, [input_stage], schema)

    block_index = f"offset / {_BLOCK_BYTES}"
    lines_stage = add_wrangler(
        "header",
        [
            *build_header_directives(source.columns, source.delimiter),
            build_set_column("block", f"'' + ({block_index})"),
            build_set_column("line_end", "offset + body.length()"),
            # Such a line closes a cell that ends in a line break, unless no cell is open.
            build_set_column("may_open", f"""body =~ '(?s)"({separator}.*)?' && {_HAS_ODD_QUOTES}"""),
        ],
        name,
        (*LINE_SCHEMA, *_POSITION_COLUMNS[2:], _BLOCK),
    )
    builder.line_stages[name] = lines_stage
    unquoted_line = build_unquoted_line(source.delimiter)
    opens_cell = f"""!may_open && {unquoted_line} =~ '(?s)(.*{separator})?"[^"]*'"""
    boundaries_stage = add_wrangler(
        "boundaries",
        [
            f"filter-row exp:{{{_HAS_ODD_QUOTES}}} false",
            build_set_column("boundary", f"offset * 2 + ({opens_cell} ? 1 : 0)"),
            *_build_failure(_UNCLOSED_CELL_REASON, f"boundary % 2 == 1 && body.length() > {MAX_MULTILINE_LENGTH}"),
            build_set_column("block", f"block + ',' + ({block_index} + 1)"),
            "split-to-rows :block ','",
        ],
        lines_stage,
        (_FILE, _BLOCK, _BOUNDARY),
    )
    pair_schema = (*_POSITION_COLUMNS, _BOUNDARY)
    pairs_stage = _add_join(
        builder, f"{name}_pairs", lines_stage, boundaries_stage, (_FILE, _BLOCK), pair_schema, is_inner=True
    )
    boundary_aggregator = plugins.build_aggregator(
        "GroupByAggregate",
        groupByFields=",".join(column.name for column in _POSITION_COLUMNS),
        aggregates="boundary:MaxIf(boundary):condition(boundary < offset * 2)",
    )
    previous_stage = builder.add_stage(
        builder.generate_unique_name(f"{name}_previous"), boundary_aggregator, [pairs_stage], pair_schema
    )
    fragments_stage = add_wrangler(
        "fragments",
        [
            build_set_column("is_fragment", "boundary != null && boundary % 2 == 1"),
            # In both cases the following lines would be indistinguishable from records.
            *_build_failure("first_cell_starts_with_line_break_or_delimiter", "may_open && !is_fragment"),
            *_build_failure(_UNCLOSED_CELL_REASON, f"is_fragment && line_end - boundary / 2 > {MAX_MULTILINE_LENGTH}"),
            "filter-row exp:{is_fragment} false",
        ],
        previous_stage,
        (_FILE, _OFFSET, IS_FRAGMENT),
    )
    return _add_join(
        builder, f"{name}_lines", lines_stage, fragments_stage, (_FILE, _OFFSET), MARKED_LINE_SCHEMA, is_inner=False
    )


def _build_failure(reason: str, condition: str) -> list[str]:
    """Build directives that fail the run if `condition` is true.

    `fail` reports only its expression, so that is a column named `reason`.
    """
    return [build_set_column(reason, condition), f"fail exp:{{{reason}}}"]


def _add_join(
    builder: PipelineBuilder, name: str, left: str, right: str, keys: Schema, schema: Schema, *, is_inner: bool
) -> str:
    """Add a Joiner that takes the last column of `schema` from `right`, and the others from `left`."""
    outputs = {column.name: (left, column.name) for column in schema} | {schema[-1].name: (right, schema[-1].name)}
    key_columns = ({left: key.name, right: key.name} for key in keys)
    plugin = plugins.build_joiner(key_columns, outputs, [left, right] if is_inner else [left])
    return builder.add_stage(builder.generate_unique_name(name), plugin, [left, right], schema)


def add_format_checks(builder: PipelineBuilder, name: str, source: Source) -> None:
    """Add a branch after the lines of the direct source `name`, if any of its columns can have two readings.

    The branch fails the run if a file contradicts a column's declared date order or decimal mark. It applies the rule
    of ingestion's format check on Spark, to a sample of each file's lines.
    """
    checks = [(column, check) for column, spec in source.columns.items() if (check := build_format_check(spec))]
    if not checks:
        return
    classification = [
        f"filter-row exp:{{offset < {_FULL_SCAN_BYTES} || offset % {_SAMPLE_MODULUS} == 0}} false",
        f"set-variable fusion{FILE_COLUMN} exp:{{{FILE_COLUMN}}}",
        *build_split_directives(source.columns, source.delimiter),
        build_set_column("_key", "''"),
    ]
    failures = []
    for index, (column, check) in enumerate(checks):
        token = _build_token(get_safe_identifier(column), index, check)
        classification += wrap_with_safe_identifier(column, [build_set_column("_key", f"_key + ({token})")])
        # The column's name is the error message, as in `_build_failure`.
        reason = f"column_{column}_does_not_have_the_declared_{check.subject.replace(' ', '_')}"
        failures += [
            build_set_column(reason, f"column_index == '{index}' && {_IS_CONTRADICTED}"),
            f"fail exp:{{{reason}}}",
        ]
    classification += [
        "keep :_key",
        "filter-row exp:{_key == ''} true",
        "split-to-rows :_key ','",
        build_set_column(FILE_COLUMN, f"fusion{FILE_COLUMN}"),
        build_set_column("column_index", "string:substringBefore(_key, ' ')"),
        build_set_column("cell_class", "string:substringAfter(_key, ' ')"),
    ]
    counter = plugins.build_aggregator(
        "GroupByAggregate",
        groupByFields=",".join(key.name for key in _FORMAT_KEY_COLUMNS),
        aggregates=",".join(
            f"{cell_class}:CountIf(cell_class):condition(cell_class == '{cell_class}')" for cell_class in _CELL_CLASSES
        ),
    )
    stage = builder.line_stages[name]
    for suffix, plugin, schema in (
        # The typing stage rejects the malformed lines that this one skips.
        ("cells", plugins.build_wrangler(classification, _CELL_CLASS_SCHEMA, "skip-error"), _CELL_CLASS_SCHEMA),
        ("counts", counter, _CLASS_COUNT_SCHEMA),
        ("check", plugins.build_wrangler(failures, _CLASS_COUNT_SCHEMA, "fail-pipeline"), _CLASS_COUNT_SCHEMA),
    ):
        stage = builder.add_stage(builder.generate_unique_name(f"{name}_format_{suffix}"), plugin, [stage], schema)
        builder.format_check_stages.add(stage)
    # CDAP runs only the branches that end in a sink.
    add_staging_sink(builder, builder.generate_unique_name(f"{name}_format_table"), stage, _CLASS_COUNT_SCHEMA)


def _build_token(cell: str, index: int, check: FormatCheck) -> str:
    """Build a JEXL expression for `INDEX CLASS,`, or for an empty string if the cell fits neither format."""
    is_declared, is_alternative = (
        f"{cell} =~ '(?s){regex}.*'" for regex in (check.declared_regex, check.alternative_regex)
    )
    branches = [
        (f"{cell} == null", "''"),
        (is_declared, f"({is_alternative} ? '{index} both,' : '{index} declared,')"),
        (f"!({is_alternative})", "''"),
    ]
    if check.subject == "decimal mark":
        branches.append((f"{cell} =~ '{_REPEATED_MARK_REGEX}'", f"'{index} repeated,'"))
    return build_conditional(*branches, default=f"'{index} alternative,'")
