"""MkDocs hooks, which fill the manual from the repository so that it cannot fall behind.

Code: [`dense`](../deeplearn/ops/dense.py)    a link on GitHub; here, that function's source
API: `deeplearn.layers` as `L`                becomes the signature and docstring of all that the module offers
[credits](../data/README.md)                  leads to a copy of that file
"""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
CODE_LINK = re.compile(r"^Code: \[(.+)\]\(\.\./(.+\.py)\)$", re.MULTILINE)
API_LINE = re.compile(r"^API: `([\w.]+)` as `([\w.]+)`$", re.MULTILINE)
SHOWN_BASES = ("RegionDetector", "Pictures")  # not exported, but users call the methods that others inherit from them
CREDITS = "data/README.md"


def on_files(files, config):
    files.append(File.generated(config, "credits.md", abs_src_path=str(ROOT / CREDITS)))


def on_page_markdown(markdown, **_):
    markdown = API_LINE.sub(_reference, CODE_LINK.sub(_code_block, markdown))
    return markdown.replace(f"](../{CREDITS})", "](credits.md)")


def _code_block(link):
    names, path = re.findall(r"`([\w.]+)`", link[1]), link[2]
    code = "\n\n\n".join(_source(path, name) for name in names)
    return f'```python title="{path}"\n{code}\n```'


def _source(path, name):
    """A function or a method, without its decorators and its docstring."""
    text = (ROOT / path).read_text(encoding="utf-8")
    node = ast.parse(text)
    for part in name.split("."):
        node = next((child for child in node.body if getattr(child, "name", None) == part), None)
        if node is None:
            raise PluginError(f"The manual shows {name}, but {path} no longer has it.")
    lines = dict(enumerate(text.splitlines(), 1))
    docstring = range(node.body[0].lineno, node.body[0].end_lineno + 1) if ast.get_docstring(node) else ()
    kept = [lines[number] for number in range(node.lineno, node.end_lineno + 1) if number not in docstring]
    return textwrap.dedent("\n".join(kept))


def _reference(line):
    """A package offers what it imports from deeplearn, and a module what it defines."""
    module = importlib.import_module(line[1])
    origin = "deeplearn." if hasattr(module, "__path__") else module.__name__
    entries = []
    for name, value in sorted(_public(module), key=lambda item: item[0].lower()):
        if _is_from(value, origin):
            entries.append(f"### `{line[2]}.{name}`\n\n{_entry(name, value)}")
            if inspect.isclass(value):
                entries += [_entry(f"{name}.{key}", method) for key, method in _methods(value)]
    return "\n\n".join(entries)


def _methods(kind):
    owners = [kind, *(base for base in kind.__mro__ if base.__name__ in SHOWN_BASES)]
    methods = {key: method for owner in owners for key, method in _public(owner)}
    return [(key, method) for key, method in methods.items() if method.__doc__ and _is_from(method, "deeplearn.")]


def _is_from(value, module):
    return getattr(value, "__module__", "").startswith(module)


def _public(owner):
    names = [name for name in vars(owner) if not name.startswith("_")]
    return [(name, value) for name in names if callable(value := getattr(owner, name))]


def _entry(name, value):
    """Docstrings are plain text, with equations and options in columns, so they are shown as they stand."""
    parameters = inspect.signature(value.__init__ if inspect.isclass(value) else value).parameters.values()
    bare = [part.replace(annotation=part.empty) for part in parameters if part.name != "self"]
    call = re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", f"{name}{inspect.Signature(bare)}")
    call = textwrap.fill(call, 110, subsequent_indent=" " * (len(name) + 1))
    docstring = inspect.cleandoc(value.__doc__ or "")
    return f"```text\n{call}\n\n{docstring}".rstrip() + "\n```"
