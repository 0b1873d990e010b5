"""The linter of one expression, which uses the types that the JEXL compiler infers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from stack.errors import UnsupportedLocallyError
from stack.schema.types import Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.errors import DataDependentSchemaError, RecipeError
from stack.wrangler.jexl.compiler import ScriptCompiler, get_list_items
from stack.wrangler.jexl.operands import Operand
from stack.wrangler.jexl.printing import format_node, is_split_by_lexer
from stack.wrangler.jexl.syntax import SyntaxNode, parse_expression
from stack.wrangler.lint import rules
from stack.wrangler.lint.calls import check_call
from stack.wrangler.lint.terms import LintFix, Term

UNKNOWN = Operand("(NULL::VARCHAR)", Type("other"))
_COMPOUND = ("chain", "choose", "elvis", "prefix", "assign", "update")
_MAX_QUOTED_LENGTH = 400


@dataclass(frozen=True)
class LintFinding:
    source: str
    fix: LintFix

    def __str__(self) -> str:
        source, replacement = (_truncate_source(text) for text in (self.source, self.fix.replacement or ""))
        return f"in {source}, {self.fix.reason}" + (f"; write {replacement}" if replacement else "")


def _truncate_source(source: str) -> str:
    return source if len(source) <= _MAX_QUOTED_LENGTH else f"{source[:_MAX_QUOTED_LENGTH]}..."


class ExpressionLinter(ScriptCompiler):
    """A JEXL compiler that applies the rules, and continues past a subexpression that it cannot compile.

    The type of such a subexpression is unknown. `macros` maps each identifier that replaces a literal with a macro to
    the literal's default source.
    """

    def __init__(
        self, builder: RecipeBuilder, *, applies_optional: bool = False, macros: Mapping[str, str] = frozendict()
    ) -> None:
        super().__init__(builder)
        self.findings: list[LintFinding] = []
        self._applies_optional = applies_optional
        self._macros = macros
        self._terms: dict[int, tuple[SyntaxNode, Term]] = {}  # by the node's id; holding the node keeps the id unique

    def lint_expression(self, source: str) -> Term:
        """Return the term for `source`, with every fix applied."""
        tree = parse_expression(source)
        operand = self._try_compile(partial(self.compile_script, tree))
        return replace(self._get_term(tree), operand=operand)

    def compile_node(self, node: SyntaxNode, is_null_safe: bool = False) -> Operand:
        return self._get_term(node).operand

    def _try_compile(self, compute: Callable[[], Operand]) -> Operand:
        try:
            return compute()
        except RecipeError, DataDependentSchemaError, UnsupportedLocallyError:
            return UNKNOWN

    def _get_term(self, node: SyntaxNode) -> Term:
        if id(node) not in self._terms:
            is_binary = node.kind == "chain" and node.tokens[0] not in ("&&", "||")
            self._terms[id(node)] = node, self._lint_chain(node) if is_binary else self._lint_node(node)
        return self._terms[id(node)][1]

    def _lint_node(self, node: SyntaxNode) -> Term:
        if node.kind == "name" and node.tokens[0] in self._macros:
            default = self._try_compile(
                partial(ScriptCompiler(self.builder).compile_script, parse_expression(self._macros[node.tokens[0]]))
            )
            return Term(node.tokens[0], default, is_macro=True)
        operand = self._try_compile(partial(super().compile_node, node))
        children = [self._get_term(child) for child in node.children]
        sources = [child.source for child in children]
        source = f" {node.tokens[0]} ".join(sources) if node.kind == "chain" else format_node(node, sources)
        if node.kind in ("group", "open", "block") and len(children) == 1:
            is_primary = node.kind == "group" or children[0].is_primary
            return replace(children[0], source=source, is_primary=is_primary)
        if node.kind in ("call", "method") and all(child.operand.never_null for child in children):
            # so `datetime:GetTime('12:00:00')` needs no null guard
            operand = replace(operand, never_null=True)
        term = Term(source, operand, is_primary=node.kind not in _COMPOUND)
        match node.kind, *node.tokens, *children:
            case "prefix", "-", Term() if is_split_by_lexer(node) and self._applies_optional:
                self.findings.append(LintFinding(source, LintFix("Wrangler's lexer splits the number", source)))
            case "prefix" | "method", "empty" | "size" as function, Term() as argument:
                inner_node = node.children[0].children[0] if node.children[0].kind == "group" else None
                return self._apply_fix(
                    term, rules.check_empty_or_size(function, self._get_term(inner_node) if inner_node else argument)
                )
            case "method", "equals", Term() as receiver, Term() as argument:
                return self._apply_fix(term, rules.check_equals(receiver, argument))
            case "call", str() as function, *_:
                return self._apply_fix(term, check_call("".join(function.split()), children))
            case "elvis", Term() as value, Term() as fallback:
                return self._apply_fix(term, rules.check_elvis(value, fallback))
        return term

    def _lint_chain(self, node: SyntaxNode) -> Term:
        left = self._get_term(node.children[0])
        for index, (operator, child) in enumerate(zip(node.tokens, node.children[1:], strict=True)):
            right = self._get_term(child)
            if operator in ("=~", "!~") and (items := get_list_items(child)) is not None:
                fix = rules.check_membership(operator, left, [self._get_term(item) for item in items])
            else:
                # `n / 10 * 10` rounds on purpose.
                is_rounding = node.tokens[index : index + 2] == ("/", "*") and node.children[index + 2] == child
                fix = None if is_rounding else rules.check_binary(operator, left, right)
            operand = self._try_compile(partial(self.compile_binary, operator, left.operand, child))
            left = self._apply_fix(Term(f"{left.source} {operator} {right.source}", operand, is_primary=False), fix)
        return left

    def _apply_fix(self, term: Term, fix: LintFix | None) -> Term:
        if fix is None or (fix.is_optional and not self._applies_optional):
            return term
        if fix.replacement is None:
            self.findings.append(LintFinding(term.source, fix))
            return term
        try:
            replacement = parse_expression.__wrapped__(fix.replacement)
        except RecipeError as error:
            self.findings.append(LintFinding(term.source, LintFix(f"{fix.reason}, and once that is fixed, {error}")))
            return term
        # The replacement is linted too, since `day =~ ['...']` first becomes comparisons of a date with a string.
        start = len(self.findings)
        fixed_term = self._get_term(replacement)
        self.findings[start:] = [finding for finding in self.findings[start:] if finding.fix.replacement is None]
        self.findings.append(LintFinding(term.source, replace(fix, replacement=fixed_term.source)))
        return fixed_term
