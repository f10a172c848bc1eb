"""A sweep's `where`: which combinations are worth trying."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

from tapewalk.common.validation import suggest
from tapewalk.errors import SettingError

Point: TypeAlias = dict[str, Any]  # a value for each name in the grid
Where: TypeAlias = str | Callable[..., Any] | None

_FUNCTIONS = {"abs": abs, "min": min, "max": max}
_GRAMMAR = (
    *(ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.Load),
    *(ast.Tuple, ast.List, ast.boolop, ast.cmpop, ast.Not, ast.USub, ast.UAdd),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
)


def constraint(where: Where, names: Collection[str], fixed: Mapping[str, Any]) -> Callable[[Point], bool] | None:
    """A test of one point. It sees the grid's `names`, and the `fixed` parameters too."""
    if where is None:
        return None
    known = [*dict.fromkeys([*names, *fixed])]
    if not isinstance(where, str) and not callable(where):
        raise SettingError(f'where must be text such as "fast < slow", or a function, not {where!r}')
    test = _expression(where, known) if isinstance(where, str) else _function(where, known)

    def allows(point: Point) -> bool:
        try:
            return bool(test({**fixed, **point}))
        except Exception as error:
            raise SettingError(f"where failed for {describe(point)}: {type(error).__name__}: {error}") from error

    return allows


def describe(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in point.items()) or "the given parameters"


def shown(value: Any) -> str:
    """A parameter's value, briefly."""
    text = f"{value:.6g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
    return text if len(text) <= 40 else f"{text[:37]}..."


def _function(where: Callable[..., Any], known: list[str]) -> Callable[[Point], Any]:
    """Either `lambda fast, slow: ...` or `lambda p: p.fast ...`."""
    arguments = inspect.signature(where).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in arguments):
        return lambda values: where(**values)
    wanted = [each.name for each in arguments if each.name in known or each.default is each.empty]
    unknown = [name for name in wanted if name not in known]
    if len(wanted) == 1 and unknown:
        return lambda values: where(_Values(**values))
    if unknown:
        raise SettingError(f"where takes {unknown[0]!r}, which is not a parameter; {suggest(unknown[0], known)}")
    return lambda values: where(**{name: values[name] for name in wanted})


class _Values(SimpleNamespace):
    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class _Dotted(ast.NodeTransformer):
    """Reads `broker.fee` as one name, so that no attribute is ever looked up."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.copy_location(ast.Name(ast.unparse(node), ast.Load()), node)


def _expression(text: str, known: list[str]) -> Callable[[Point], Any]:
    try:
        tree = _Dotted().visit(ast.parse(text.strip(), mode="eval"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise SettingError(f'where cannot be read: write a condition such as "fast < slow", not {text!r:.80}') from None
    for node in ast.walk(tree):
        repeats = isinstance(node, ast.BinOp) and any(map(_is_sequence, (node.left, node.right)))
        if repeats or not isinstance(node, _GRAMMAR):
            raise SettingError(f"where may use comparisons, and, or, not, + - * / // %, abs, min and max: {text!r:.80}")
        if isinstance(node, ast.Name) and node.id not in (*known, *_FUNCTIONS):
            raise SettingError(f"where names {node.id!r}, which is not a parameter; {suggest(node.id, known)}")
    code, scope = compile(tree, "<where>", "eval"), {"__builtins__": _FUNCTIONS}
    return lambda values: eval(code, scope, values)


def _is_sequence(node: ast.AST) -> bool:
    return isinstance(node, ast.Tuple | ast.List) or isinstance(getattr(node, "value", None), str | bytes)
