"""The compiler from JEXL to SQL, which visits the syntax tree in JEXL's order of evaluation."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise

from stack.errors import UnsupportedLocallyError
from stack.wrangler.codegen.recipe_builder import RecipeBuilder, RowStatus
from stack.wrangler.codegen.values import NULL_TYPE, Value, join_and, join_or, negate
from stack.wrangler.errors import DataDependentSchemaError, RecipeError
from stack.wrangler.jexl import arithmetic, calls, comparison, decimals, literals, pattern_inference
from stack.wrangler.jexl.coercion import to_boolean
from stack.wrangler.jexl.operands import (
    INTERMEDIATE_TYPES,
    NULL_OPERAND,
    ROW,
    STRING_ARRAY,
    Operand,
    bind_guarded,
    bind_operand,
    choose_operand,
    fail_all_rows,
    make_boolean,
    make_non_null,
    require_non_null,
    to_operand,
)
from stack.wrangler.jexl.syntax import SyntaxNode, parse_expression

_SIZE_METHODS = (("size",), ("empty",))
_STATEMENTS = ("nothing", "if", "return", "declare", "braces")


def compile_expression(builder: RecipeBuilder, source: str) -> Value:
    value = ScriptCompiler(builder).compile_script(parse_expression(source))
    for variant in value.variant_operands:
        if variant.type in INTERMEDIATE_TYPES:
            raise UnsupportedLocallyError(
                f"a column that holds a Java {variant.type}; take text or a number from it, as with toString()"
            )
    return Value(value.sql, value.type, value.alternatives, value.is_blank)


def compile_condition(builder: RecipeBuilder, source: str) -> str:
    """Return SQL for `source` as a condition.

    Wrangler accepts a boolean or a string; any other result, or null, fails the row.
    """
    try:
        value = ScriptCompiler(builder).compile_script(parse_expression(source))
    except DataDependentSchemaError:
        if not builder.are_columns_known:
            raise
        return "FALSE"  # The builder has recorded that it needs data, and a condition changes no column.
    if value.kind == "boolean" and value.never_null and not value.alternatives:
        return value.sql
    variants = [
        variant for variant in bind_operand(builder, value).variant_operands if variant.kind in ("boolean", "string")
    ]
    builder.fail_if(join_and(f"{variant} IS NULL" for variant in variants), "the condition is neither true nor false")
    return join_or(
        f"{variant} IS TRUE" if variant.kind == "boolean" else f"(lower({variant}) = 'true') IS TRUE"
        for variant in variants
    )


def get_list_items(node: SyntaxNode) -> Sequence[SyntaxNode] | None:
    """Return the items of a literal array or set, or None for any other `node`."""
    while node.kind == "group":
        node = node.children[0]
    if node.kind == "braces" and [item.kind for item in node.children[0].children] in ([], ["open"]):
        return node.children[0].children
    return node.children if node.kind in ("array", "set") else None


def _catch_failures(builder: RecipeBuilder, compute: Callable[[], Operand]) -> Operand:
    """Return the result of `compute`, or null where it throws: `empty` and `size` catch JEXL's exceptions."""
    start = len(builder.checks)
    result = compute()
    new_checks = builder.checks[start:]
    del builder.checks[start:]
    throw_conditions: list[str] = []
    for check in new_checks:
        is_reached = join_and([check.condition, negate(join_or(throw_conditions))])
        if check.status != RowStatus.FAILED:
            builder.checks.append(replace(check, condition=is_reached))
        elif check.is_parse_failure:  # Whether JEXL wraps a NumberFormatException varies by operator.
            builder.abort_if(is_reached, "within empty() or size(), text that is not a number is used as one")
        else:
            throw_conditions.append(check.condition)
    return choose_operand(builder, [(join_or(throw_conditions), NULL_OPERAND)], result)


def _is_block(statement: SyntaxNode) -> bool:
    """Return whether `statement` is a block. Braces are a set literal, unless a `;` follows their first item."""
    braces = statement.children[0] if statement.kind == "open" else statement
    items = braces.children[0].children if braces.kind == "braces" else ()
    kinds = [item.kind for item in items]
    return bool(kinds) and (kinds[0] not in ("open", "if", "return", "declare") or kinds[1:2] == ["nothing"])


class ScriptCompiler:
    def __init__(self, builder: RecipeBuilder) -> None:
        self.builder = builder
        self.outer_guard = builder.guard
        self.assigned_values: dict[str, Operand] = {}
        self.declared_names: set[str] = set()
        self.return_branches: list[tuple[str, Operand]] = []
        self.has_returned = "FALSE"

    def compile_script(self, script: SyntaxNode) -> Operand:
        last_value = self.compile_block(script)
        return choose_operand(self.builder, self.return_branches, last_value)

    def compile_node(self, node: SyntaxNode, is_null_safe: bool = False) -> Operand:
        """Compile `node`.

        It `is_null_safe` inside `?:`, where a method of a null column returns null and does not throw.
        """
        builder, words, children = self.builder, node.tokens, node.children
        match node.kind:
            case "number":
                return literals.parse_number(words[0])
            case "string":
                return literals.parse_string(words[0])
            case "word":
                return literals.parse_keyword(words[0])
            case "name":
                return self.resolve_variable(words[0])
            case "group" | "open":
                return self.compile_node(children[0])
            case "chain" if words[0] in ("&&", "||"):
                return self.compile_logical(children, short_circuit_value=words[0] == "||")
            case "chain":
                return self.compile_chain(node)
            case "prefix":
                return self.compile_prefix(words[0], children[0])
            case "choose":
                compile_null_safe = partial(self.compile_node, is_null_safe=True)
                return self.compile_conditional(children, compile_null_safe, compile_null_safe)
            case "if":
                return self.compile_conditional(
                    children, lambda test: self.compile_non_null(test, "the condition of if"), self.compile_body
                )
            case "elvis":
                first = bind_operand(builder, self.compile_node(children[0], True))
                with builder.apply_guard(negate(is_true := to_boolean(builder, first))):
                    second = self.compile_node(children[1], True)
                return choose_operand(builder, [(is_true, to_operand(first, never_null=True))], second)
            case "call" if words[0] == "new":
                return decimals.compile_constructor(builder, self.compile_non_null(children[1], "the argument of new"))
            case "call":
                return calls.compile_function_call(builder, "".join(words[0].split()), self.compile_nodes(children))
            case "method" | "index":
                return self.compile_member(node, is_null_safe)
            case "assign" | "declare" | "update":
                return self.compile_assignment(node)
            case "return":
                self.return_branches.append((builder.guard, self.compile_node(children[0])))
                self.has_returned = builder.bind_sql(join_or([self.has_returned, builder.guard]))
                return NULL_OPERAND
            case "array":
                items = self.compile_nodes(children)
                if items and all(item.kind == "string" and not item.alternatives for item in items):
                    return make_non_null(f"[{', '.join(item.sql for item in items)}]", STRING_ARRAY)
            case "nothing":
                raise RecipeError("cannot read the expression: if or else is followed by ; alone")
            case "property" if children[0].kind == "number":
                number = f"{children[0].tokens[0]}.{words[0]}"
                builder.add_warning(f"Wrangler splits -{number} in two and then fails every row; write -({number})")
                return fail_all_rows(builder, f"a number has no property {words[0]}")
            case "property":
                raise UnsupportedLocallyError(f"the property .{words[0]}; call a method instead")
        raise UnsupportedLocallyError("a map, or a set or a list of anything but text that is not on the right of =~")

    def compile_nodes(self, nodes: Sequence[SyntaxNode]) -> list[Operand]:
        return [self.compile_node(node) for node in nodes]

    def compile_non_null(self, node: SyntaxNode, role: str) -> Operand:
        return require_non_null(self.builder, self.compile_node(node), f"{role} is null")

    def resolve_variable(self, name: str) -> Operand:
        if name in self.assigned_values:
            return self.assigned_values[name]
        if name == "ctx":
            raise UnsupportedLocallyError("the variable ctx")
        return Operand("TRUE", ROW, never_null=True) if name == "this" else to_operand(self.builder.get_value(name))

    def compile_assignment(self, node: SyntaxNode) -> Operand:
        builder, name = self.builder, node.tokens[0]
        value = self.compile_node(node.children[0]) if node.children else NULL_OPERAND
        if node.kind == "update":
            value = arithmetic.compile_operation(builder, node.tokens[1][0], self.resolve_variable(name), value)
        if node.kind == "declare":
            self.declared_names.add(name)
            self.assigned_values.setdefault(name, NULL_OPERAND)
        value = bind_operand(builder, value)
        if builder.guard == self.outer_guard:
            self.assigned_values[name] = value
        else:
            is_defined = (
                name in self.assigned_values or name in builder.variables or builder.find_column(name) is not None
            )
            old_value = self.resolve_variable(name) if is_defined else NULL_OPERAND
            self.assigned_values[name] = to_operand(builder.choose_value([(builder.guard, value)], old_value))
        return value

    def compile_body(self, node: SyntaxNode) -> Operand:
        node = node.children[0] if node.kind == "open" else node
        return self.compile_block(node.children[0]) if node.kind == "braces" else self.compile_node(node)

    def compile_block(self, node: SyntaxNode) -> Operand:
        for first, second in pairwise(node.children):
            end = first.children[-1] if first.kind == "if" else first
            next_node = second.children[0] if second.kind == "open" else second
            if end.kind == "open" and end.children[0].kind != "braces" and next_node.kind not in _STATEMENTS:
                raise RecipeError("cannot read the expression: an operator is missing between two values")
        last_value = NULL_OPERAND
        for statement in node.children:
            if statement.kind != "nothing":
                with self.builder.apply_guard(negate(self.has_returned)):
                    last_value = self.compile_body(statement) if _is_block(statement) else self.compile_node(statement)
        return last_value

    def compile_conditional(
        self,
        nodes: Sequence[SyntaxNode],
        compile_test: Callable[[SyntaxNode], Operand],
        compile_arm: Callable[[SyntaxNode], Operand],
    ) -> Operand:
        """Compile `nodes`, which are alternating conditions and results, with an optional default at the end."""
        builder, branches = self.builder, []
        with ExitStack() as else_guards:
            for test_node, result_node in zip(nodes[::2], nodes[1::2], strict=False):
                is_true = bind_guarded(builder, to_boolean(builder, compile_test(test_node)))
                with builder.apply_guard(is_true):
                    branches.append((is_true, compile_arm(result_node)))
                else_guards.enter_context(builder.apply_guard(negate(is_true)))
            default = builder.compute_lazily(lambda: compile_arm(nodes[-1])) if len(nodes) % 2 else NULL_OPERAND
        result = choose_operand(builder, branches, default)
        # A test that is constant leaves no choice to make.
        if not {"TRUE", "FALSE"} & {is_true for is_true, _ in branches}:
            builder.graph.mark_conditional(result.sql)
            if builder.guard == "TRUE" and len(nodes) % 2 and not self.assigned_values:
                pattern_inference.record_patterns(builder, result, nodes, branches[0][0])
        return result

    def compile_logical(self, nodes: Sequence[SyntaxNode], short_circuit_value: bool) -> Operand:
        builder, tests = self.builder, []
        with ExitStack() as guards:
            for node in nodes:
                sql = to_boolean(builder, self.compile_non_null(node, "an operand of && or ||"))
                tests.append((sql, name := bind_guarded(builder, sql), len(builder.checks)))
                guards.enter_context(builder.apply_guard(negate(name) if short_circuit_value else name))
        # A test needs its own node only if a later one can fail. Otherwise DuckDB's short-circuiting is faster.
        parts = [name if check_count < len(builder.checks) else sql for sql, name, check_count in tests]
        return make_boolean(join_or(parts) if short_circuit_value else join_and(parts))

    def compile_prefix(self, operator: str, node: SyntaxNode) -> Operand:
        builder = self.builder
        if operator == "-" and node.kind == "number":
            return literals.parse_number(node.tokens[0], negative=True)
        if operator in ("!", "not"):
            return make_boolean(negate(to_boolean(builder, self.compile_non_null(node, "the operand of !"))))
        if operator in ("-", "~"):
            return (arithmetic.compile_negation if operator == "-" else arithmetic.compile_complement)(
                builder, self.compile_node(node)
            )
        value = _catch_failures(builder, lambda: self.compile_node(node))
        return (comparison.compile_empty if operator == "empty" else comparison.compile_size)(builder, value)

    def compile_chain(self, node: SyntaxNode) -> Operand:
        left = self.compile_node(node.children[0])
        for word, right in zip(node.tokens, node.children[1:], strict=True):
            left = self.compile_binary(word, left, right)
        return left

    def compile_binary(self, operator: str, left: Operand, right: SyntaxNode) -> Operand:
        builder = self.builder
        if operator in ("!~", "!^", "!$"):
            return make_boolean(negate(self.compile_binary("=" + operator[1], left, right).sql))
        if operator == "=~":
            return self.compile_contains(right, left)
        if operator == "..":
            raise UnsupportedLocallyError("a range")
        if operator in ("=^", "=$"):
            function = "starts_with" if operator == "=^" else "ends_with"
            return comparison.compile_affix_test(builder, function, left, self.compile_node(right))
        operation = arithmetic.compile_operation if operator in "+-*/%&|^" else comparison.compile_comparison
        return operation(builder, operator, left, self.compile_node(right))

    def compile_contains(self, container: SyntaxNode, value: Operand) -> Operand:
        if (items := get_list_items(container)) is not None:
            return comparison.compile_membership(self.builder, value, self.compile_nodes(items))
        return comparison.compile_match(self.builder, value, self.compile_node(container))

    def compile_member(self, node: SyntaxNode, is_null_safe: bool) -> Operand:
        builder, (owner, *arguments) = self.builder, node.children
        name = node.tokens[0] if node.tokens else "[]"
        is_column = owner.kind == "name" and owner.tokens[0] not in self.declared_names
        if node.kind == "index" and is_column:
            raise UnsupportedLocallyError(
                "an index directly after a column name, which Wrangler resolves as another name"
            )
        if node.tokens in _SIZE_METHODS and not arguments:
            return (comparison.compile_size if node.tokens == ("size",) else comparison.compile_empty)(
                builder, self.compile_node(owner)
            )
        receiver = bind_operand(builder, self.compile_node(owner, is_null_safe and owner.kind in ("method", "index")))
        # Only the first value of a chain of calls throws if it is null, and a local variable never does.
        if not is_null_safe and (is_column or owner.kind not in ("name", "method", "index")):
            subject = owner.tokens[0] if is_column else "a value"
            receiver = require_non_null(builder, receiver, f"{subject} is null, so it has no method {name}")
        if receiver.type == NULL_TYPE:
            return NULL_OPERAND
        with builder.apply_guard(is_present := negate(receiver.is_null)):
            result = calls.compile_method_call(builder, name, receiver, self.compile_nodes(arguments))
        if not result.alternatives and (result.kind in ("string", "String[]") or result.type.is_temporal):
            # The SQL of these is NULL by itself where the receiver is.
            return replace(result, never_null=result.never_null and receiver.never_null)
        return choose_operand(builder, [(is_present, result)])
