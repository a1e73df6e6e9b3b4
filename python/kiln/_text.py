"""Writes a trace's statements as a person would: without dead ones, and with short formulas in place."""

import ast
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST_IN_PLACE = 60
_TEMPORARY = re.compile(r"\b_\d+\b")


def _temporary_defined_by(statement: ast.stmt) -> str | None:
    """Each temporary is defined once, though parts of it may be written later."""
    if not isinstance(statement, ast.Assign) or not isinstance(target := statement.targets[0], ast.Name):
        return None
    return target.id if _TEMPORARY.fullmatch(target.id) else None


def _names_in(node: ast.AST) -> list[str]:
    return [
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)
    ]


def _live(statements: list[tuple[ast.stmt, bool]]) -> list[tuple[ast.stmt, bool]]:
    live, needed = [], set[str]()
    for statement, writes in reversed(statements):
        if (name := _temporary_defined_by(statement)) is None or name in needed:
            live.append((statement, writes))
            needed.update(_names_in(statement))
    return live[::-1]


def _names_that_stay(statement: ast.stmt) -> Iterable[str]:
    """What is written needs a name, and a formula's tables and a shape's tensor read better with one."""
    for node in ast.walk(statement):
        is_shape = isinstance(node, ast.Attribute) and node.attr == "shape"
        if is_shape or isinstance(node, ast.Lambda | ast.Expr):
            yield from _names_in(node)
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from _names_in(node.value)


class _Inliner(ast.NodeTransformer):
    def __init__(self) -> None:
        self.waiting: dict[str, ast.expr] = {}
        self.inlined: set[str] = set()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.waiting:
            return node
        self.inlined.add(node.id)
        return self.waiting.pop(node.id)


def written_out(lines: list[tuple[str, bool]]) -> str:
    """Each line comes with whether it writes in place, past which no formula may move."""
    statements = _live([(ast.parse(line).body[0], writes) for line, writes in lines])
    uses = Counter(name for statement, _ in statements for name in _names_in(statement))
    staying = {name for statement, _ in statements for name in _names_that_stay(statement)}
    inliner = _Inliner()
    for statement, writes in statements:
        inliner.visit(statement)
        if writes:
            inliner.waiting.clear()
        name = _temporary_defined_by(statement)
        is_single = name is not None and uses[name] == 1 and name not in staying
        if (
            is_single
            and isinstance(statement, ast.Assign)
            and len(ast.unparse(statement.value)) <= _LONGEST_IN_PLACE
        ):
            inliner.waiting[str(name)] = statement.value
    kept = [
        statement for statement, _ in statements if _temporary_defined_by(statement) not in inliner.inlined
    ]
    numbers: dict[str, str] = {}
    text = "\n".join(map(ast.unparse, kept))
    return _TEMPORARY.sub(lambda found: numbers.setdefault(found[0], f"_{len(numbers) + 1}"), text)
