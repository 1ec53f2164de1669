"""Telling the library's original code from code that a user has edited, patched or written.

A kernel or a replay may stand in only for original code. `originals.txt` holds two kinds of digest:

- one of each file's text, which says whether a function from that file may be replayed;
- one of each definition that has a kernel. It covers the syntax trees of the definition and of the functions that it
  calls, and the constants that they read. Comments, docstrings and the place of the file make no difference.
"""

import ast
import functools
import hashlib
import inspect
import linecache
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

IMPORTED_AT = time.time()
PACKAGE = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("originals.txt")
NOT_FOLLOWED = ("deeplearn.checks", "deeplearn.data.scale", "deeplearn.ops.dispatch")  # they hold no maths
NOT_CODE = {"decorator_list", "annotation", "returns", "type_comment", "kind", "ctx"}  # fields of a syntax tree

_definitions: list["Definition"] = []


def is_original_file(filename: str) -> bool:
    """Whether the file has the text of one of the library's, and had it when Python read it."""
    return _file_digest(filename) in _recorded_digests()


def is_original(function: Callable[..., Any]) -> bool:
    """Whether an operation's definition, or the file of any other function or method, is unedited."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType) or not is_original_file(function.__code__.co_filename):
        return False
    definition = vars(function).get("definition")
    return definition is None or definition.is_original()


class Definition:
    """A plain NumPy function for which a kernel may stand in."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._code: CodeType | None = None
        self._names: list[tuple[Mapping[str, Any], str, Any]] = []  # each name that it uses: namespace, name and value
        self._is_original = False
        if function.__module__.startswith("deeplearn."):
            _definitions.append(self)

    def is_original(self) -> bool:
        """The digest is computed again whenever a name that the definition uses has been given another value."""
        if self._code is not self.function.__code__ or not self._names_are_unchanged():
            digest, names = self._digest_and_names()
            self._is_original = digest in _recorded_digests()
            self._code, self._names = self.function.__code__, names
        return self._is_original

    def _names_are_unchanged(self) -> bool:
        for namespace, name, value in self._names:  # noqa: SIM110 (every operation asks, and `all` takes twice as long)
            if namespace.get(name) is not value:
                return False
        return True

    def digest(self) -> str:
        return self._digest_and_names()[0]

    def _digest_and_names(self) -> tuple[str, list[tuple[Mapping[str, Any], str, Any]]]:
        names = {}
        parts, waiting = [], [self.function]
        for function in waiting:  # the list grows as calls are found
            parts.append(_syntax_of(function.__code__))
            for namespace, name in _names_used_by(function):
                names[id(namespace), name] = namespace, name, namespace[name]
                value = _unwrapped(namespace[name])
                if not _is_followed(value):
                    parts.append(f"{name} = {_in_words(value)}")
                elif isinstance(value, FunctionType):
                    parts.append(f"{name} = {value.__name__}")
                    waiting += [] if value in waiting else [value]
        return _hashed("\n".join(parts)), list(names.values())


def present_record() -> str:
    """The text of `originals.txt` for the code as it is now."""
    files = [file for file in PACKAGE.rglob("*.py") if not file.relative_to(PACKAGE).parts[0].startswith("_")]
    lines = [f"{file.relative_to(PACKAGE).as_posix()} {_text_digest(file)}\n" for file in files]
    lines += [f"{each.function.__module__}.{each.function.__name__} {each.digest()}\n" for each in _definitions]
    return "".join(sorted(set(lines)))


@functools.cache
def _recorded_digests() -> set[str]:
    return {line.split()[-1] for line in RECORD.read_text(encoding="utf-8").splitlines()}


@functools.cache
def _file_digest(filename: str) -> str | None:
    try:
        saved_since_import = IMPORTED_AT < Path(filename).stat().st_mtime <= time.time()
        return None if saved_since_import else _text_digest(Path(filename))
    except (OSError, ValueError):  # the code has no file, as in a notebook
        return None


def _text_digest(file: Path) -> str:
    return _hashed(file.read_text(encoding="utf-8"))  # which reads the line ends of Windows as plain ones


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


# What a definition depends on


def _names_used_by(function: FunctionType) -> Iterator[tuple[Mapping[str, Any], str]]:
    """Its global names, the names that it takes from our modules, and the methods of the classes that it is given."""
    used = sorted({name for code in _with_inner_code(function.__code__) for name in code.co_names})
    for name in used:
        if name in function.__globals__:
            yield function.__globals__, name
            if isinstance(module := function.__globals__[name], ModuleType) and _is_followed(module):
                yield from ((vars(module), inner) for inner in used if inner in vars(module))
    for kind in dict.fromkeys(function.__annotations__.values()):
        if inspect.isclass(kind) and kind.__module__.startswith("deeplearn.ops."):
            yield from ((vars(kind), name) for name in used if callable(_unwrapped(vars(kind).get(name))))


def _unwrapped(value: Any) -> Any:
    """The plain function inside an operation, a check of options or a property."""
    while isinstance(value, FunctionType) and hasattr(value, "__wrapped__") and not _is_followed(value):
        value = value.__wrapped__
    return value.func if isinstance(value, functools.cached_property) else value


def _is_followed(value: Any) -> bool:
    """Whether this is a function or a module of ours or of the user's, which may hold maths."""
    if not isinstance(value, FunctionType | ModuleType):
        return False
    module = value.__name__ if isinstance(value, ModuleType) else value.__globals__.get("__name__", "")
    package = module.partition(".")[0]
    return not (package == "numpy" or package in sys.stdlib_module_names or module.startswith(NOT_FOLLOWED))


def _in_words(value: Any) -> str:
    if isinstance(value, int | float | str | tuple | dict):
        return repr(value)
    return str(getattr(value, "__name__", type(value).__name__))


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


# Syntax trees


def _syntax_of(code: CodeType) -> str:
    """The function's syntax tree as text, or "?" if its source is missing or is no longer that of the running code."""
    if (code.co_filename, code) not in _syntax:
        linecache.checkcache(code.co_filename)
        trees, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
        tree = trees.get(code.co_firstlineno) if code in compiled else None
        _syntax[code.co_filename, code] = "?" if tree is None else _tree_text(tree)
    return _syntax[code.co_filename, code]


_syntax: dict[tuple[str, CodeType], str] = {}


@functools.lru_cache(32)
def _parsed(source: str) -> tuple[dict[int, ast.FunctionDef], list[CodeType]]:
    """The functions and methods of a source by their first lines, and all the code that it compiles to."""
    try:
        module = ast.parse(source)
        compiled = list(_with_inner_code(compile(module, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return {}, []
    nodes = [inner for node in module.body for inner in (node.body if isinstance(node, ast.ClassDef) else [node])]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    return {_first_line(node): node for node in functions}, compiled


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def _tree_text(node: Any) -> str:
    """Unlike `ast.dump`, this gives the same text in every version of Python. It leaves out docstrings and messages."""
    if isinstance(node, list):
        return f"[{','.join(text for text in map(_tree_text, node) if text)}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return ""
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in NOT_CODE]
    texts = [f"{name}={_tree_text(value)}" for name, value in fields if value is not None and value != []]
    return f"{type(node).__name__}({','.join(texts)})"
