"""A graph of named SQL subexpressions, rendered as the fewest nested projections that their dependencies allow."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

from stack.errors import UnsupportedLocallyError

# DuckDB's parser and planner recurse once for each subquery.
MAX_DEPTH = 900

_MAX_INLINED_LENGTH = 2000
# DuckDB takes twice as long to bind for each lambda within another.
_MAX_LAMBDA_DEPTH = 4
_MAX_DUPLICATED_LENGTH = 300
_MIN_LAMBDA_NODE_COUNT, _MAX_LAMBDA_NODE_COUNT = 8, 60
_MAX_GUARDED_INLINE_DEPTH = 20
_NAME = re.compile(r"'[^']*'|\"[^\"]*\"|\b(_v\d+)\b")
_ATOM = re.compile(r"_v\d+|\d+|TRUE|FALSE|\(NULL::\w+\)|'[^']*'")


@dataclass(frozen=True)
class _GraphNode:
    sql: str
    dependencies: frozenset[str]
    depth: int
    is_pinned: bool = True  # it cannot be inlined or moved to another depth
    is_unnest: bool = False
    guard: str = "TRUE"  # the value is unused in the rows where this is not true

    @property
    def guarded_sql(self) -> str:
        return self.sql if self.guard == "TRUE" else f"CASE WHEN {self.guard} THEN {self.sql} END"


def _get_node_index(name: str) -> int:
    return int(name[2:])


def _list_references(sql: str) -> list[str]:
    # A lambda would compute a name once for each item.
    return _NAME.findall(sql) * (2 if "lambda" in sql else 1)


def _measure_lambda_depth(sql: str) -> int:
    depth_stack, max_depth = [0], 0
    for token in re.findall(r"'[^']*'|(lambda |[()])", sql) if "lambda" in sql else ():
        if token == "(":
            depth_stack.append(depth_stack[-1])
        elif token == ")":
            depth_stack.pop()
        elif token:
            depth_stack[-1] += 1
            max_depth = max(max_depth, depth_stack[-1])
    return max_depth


class ExpressionGraph:
    """Named subexpressions.

    Depth 0 reads the input, and independent nodes share a projection, so a wide recipe stays shallow.
    """

    def __init__(self) -> None:
        self._nodes: dict[str, _GraphNode] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._choices: set[str] = set()
        self._max_depth = 0
        self._unnest_depth = 0

    def copy(self) -> Self:
        """Return a graph with the same nodes, which can grow independently of this one."""
        graph = copy(self)
        graph._nodes, graph._names, graph._choices = self._nodes.copy(), self._names.copy(), self._choices.copy()
        return graph

    def bind_input(self, sql: str) -> str:
        """Return a name for `sql`, an expression over the columns of the input relation."""
        return self._add_node(_GraphNode(sql, frozenset(), 0))

    def bind_sql(self, sql: str, *, volatile: bool = False, guard: str = "TRUE") -> str:
        """Return a name for `sql`, which is evaluated only in the rows where `guard` is true."""
        if _ATOM.fullmatch(sql):
            return sql
        if volatile or (sql, guard) not in self._names:
            dependencies = self._find_references([sql, guard])
            depth = 1 + max(
                [self._unnest_depth if volatile else 0, *(self._nodes[name].depth for name in dependencies)]
            )
            self._names[sql, guard] = self._add_node(
                _GraphNode(sql, dependencies, depth, volatile or "(SELECT" in sql, guard=guard)
            )
        return self._names[sql, guard]

    def mark_conditional(self, name: str) -> None:
        """Record that `name` is a CASE whose branches are reached only where their own guards are true."""
        self._choices.add(name)

    def unnest_lists(self, lists: Sequence[str]) -> list[str]:
        """Return a name for the items of each of `lists`, which are unnested in parallel."""
        self._unnest_depth = self._max_depth + 1
        return [
            self._add_node(
                _GraphNode(f"unnest({sql})", self._find_references([sql]), self._unnest_depth, is_unnest=True)
            )
            for sql in lists
        ]

    def find_dependencies(self, expressions: Iterable[str], start_index: int = 0) -> set[str]:
        """Return every name that `expressions` depend on, transitively, from node `start_index` on."""
        dependencies: set[str] = set()
        stack = list(self._find_references(expressions))
        while stack:
            if (name := stack.pop()) not in dependencies and _get_node_index(name) >= start_index:
                dependencies.add(name)
                stack.extend(self._nodes[name].dependencies)
        return dependencies

    def depends_on_unnest(self, expressions: Iterable[str]) -> bool:
        return self._unnest_depth > 0 and any(
            self._nodes[name].is_unnest for name in self.find_dependencies(expressions)
        )

    def build_select(self, items: Sequence[str], relation: str, clauses: str = "") -> str:
        """Return a query for `items` that computes and projects only their dependencies."""
        roots = [*items, clauses, *(name for name, node in self._nodes.items() if node.is_unnest)]
        inlined_roots, sql_by_name = self._inline_nodes(roots)
        layers = self._group_by_depth(sql_by_name)
        layers.setdefault(0, [])
        if len(layers) > MAX_DEPTH:
            raise UnsupportedLocallyError(
                f"the recipe chains more than {MAX_DEPTH} operations; split it into two stages"
            )
        required_names = set(self._find_references(inlined_roots))
        selects = [", ".join(inlined_roots[: len(items)])]
        for depth in sorted(layers, reverse=True):
            layer_names = layers[depth]
            required_names.difference_update(layer_names)
            selects.append(
                ", ".join([*sorted(required_names), *(f"{sql_by_name[name]} AS {name}" for name in layer_names)]) or "1"
            )
            required_names.update(self._find_references(sql_by_name[name] for name in layer_names))
        return (
            "SELECT "
            + "\nFROM (SELECT ".join(selects)
            + f"\nFROM {relation}"
            + ")" * len(layers)
            + inlined_roots[len(items)]
        )

    def __len__(self) -> int:
        return len(self._nodes)

    def bind_in_lambdas(self, sql: str, start_index: int) -> str | None:
        """Return `sql` with the nodes from `start_index` on bound in lambdas, so that an enclosing CASE skips them all.

        Return None if they are too few to be worth it, too deeply nested, or pinned to their depth.
        """
        inner_names = self.find_dependencies([sql], start_index)
        if not _MIN_LAMBDA_NODE_COUNT <= len(inner_names) <= _MAX_LAMBDA_NODE_COUNT or any(
            self._nodes[name].is_pinned for name in inner_names
        ):
            return None
        [sql], sql_by_name = self._inline_nodes([sql], start_index, _MAX_DUPLICATED_LENGTH)
        layers = self._group_by_depth(sql_by_name)
        if len(layers) + max(map(_measure_lambda_depth, [sql, *sql_by_name.values()])) > _MAX_LAMBDA_DEPTH:
            return None
        for layer_names in reversed(layers.values()):
            sql = (
                f"invoke(lambda {', '.join(layer_names)}: {sql}, "
                f"{', '.join(sql_by_name[name] for name in layer_names)})"
            )
        return _NAME.sub(lambda match: f"_w{match[1][2:]}" if match[1] in inner_names else match[0], sql)

    def _group_by_depth(self, sql_by_name: dict[str, str]) -> dict[int, list[str]]:
        layers: dict[int, list[str]] = {}
        depths: dict[str, int] = {}
        for name, sql in sql_by_name.items():
            node = self._nodes[name]
            dependency_depths = (depths.get(dependency, 0) for dependency in self._find_references([sql]))
            depths[name] = node.depth if node.is_pinned else 1 + max(dependency_depths, default=0)
            layers.setdefault(depths[name], []).append(name)
        return dict(sorted(layers.items()))

    def _inline_nodes(
        self, roots: Sequence[str], start_index: int = 0, max_extra_length: int = 0
    ) -> tuple[list[str], dict[str, str]]:
        """Inline each node that is used once, so that a branch which no row takes costs nothing.

        A node with more uses is also inlined if that adds at most `max_extra_length` characters. Return the roots, and
        the SQL of the remaining nodes by name.
        """
        use_counts = Counter(name for sql in roots for name in _list_references(sql))
        levels: dict[str, int] = {}  # how far below a guard or a choice each name is used
        required_sql, guarded_inline_names = {}, set()
        for name in sorted(self.find_dependencies(roots, start_index), key=_get_node_index, reverse=True):
            node, level = self._nodes[name], levels.get(name, 0)
            if not use_counts[name] and not node.is_unnest:
                continue
            # A node that is inlined under a guard needs none of its own, and then its guard may need no column.
            if use_counts[name] == 1 and not node.is_pinned and 0 < level < _MAX_GUARDED_INLINE_DEPTH:
                guarded_inline_names.add(name)
            else:
                level = 0
            required_sql[name] = node.sql if level else node.guarded_sql
            references = _list_references(required_sql[name])
            use_counts.update(references)
            if level or node.guard != "TRUE" or name in self._choices:
                levels.update(dict.fromkeys(references, level + 1))
        inlined_sql: dict[str, str] = {}
        sql_by_name = {}
        for name in reversed(required_sql):
            sql = _NAME.sub(lambda match: inlined_sql.get(match[1], match[0]), required_sql[name])
            is_small = (use_counts[name] - 1) * len(sql) <= max_extra_length and len(sql) < _MAX_INLINED_LENGTH
            if name in guarded_inline_names or (is_small and not self._nodes[name].is_pinned):
                inlined_sql[name] = f"({sql})"
            else:
                sql_by_name[name] = sql
        return [_NAME.sub(lambda match: inlined_sql.get(match[1], match[0]), sql) for sql in roots], sql_by_name

    def _find_references(self, expressions: Iterable[str]) -> frozenset[str]:
        return frozenset(name for sql in expressions for name in _NAME.findall(sql) if name)

    def _add_node(self, node: _GraphNode) -> str:
        name = f"_v{len(self._nodes)}"
        self._nodes[name] = node
        self._max_depth = max(self._max_depth, node.depth)
        return name
