"""Taking the answers out of a solution.

An answer is the lines between `# BEGIN ANSWER` and `# END ANSWER`, or one line that ends in `# ANSWER`. If its last
statement assigns, defines or returns, the handout keeps the left side, so that the student sees which name to fill in.
"""

import ast
import re
import textwrap

from deeplearn.course.cells import Cell

_BLOCK = re.compile(r"^( *)# BEGIN ANSWER\n((?:(?! *# BEGIN ANSWER).*\n)+?) *# END ANSWER$", re.MULTILINE)
_LINE = re.compile(r"^( *)(\S.*?) +# ANSWER$", re.MULTILINE)
_ANY_MARK = re.compile(r"#\s*(?:(?i:(?:begin|end)[ _]*answer)|ANSWER).*|#\s*(?i:answer)\s*$", re.MULTILINE)


def without_answers(cell: Cell) -> Cell:
    """Return the cell as a student gets it.

    >>> print(without_answers(Cell("code", "side = 28 - 5 + 1  # ANSWER")).text)
    side = ...  # your answer
    """

    def blank(answer: re.Match[str]) -> str:
        return answer[1] + ("# *Your answer:*" if cell.kind == "markdown" else _stub(answer[2]))

    text = _LINE.sub(blank, _BLOCK.sub(blank, cell.text))
    if stray := _ANY_MARK.search(text):  # a mistyped mark must never let an answer through
        raise ValueError(
            f"The cell at line {cell.line} has a stray mark, {stray[0]!r}. Put an answer between "
            "'# BEGIN ANSWER' and '# END ANSWER', or end its one line with '# ANSWER'."
        )
    return cell._replace(text=text)


def _stub(answer: str) -> str:
    try:
        last = ast.parse(textwrap.dedent(answer)).body[-1]
    except (SyntaxError, IndexError):
        raise ValueError(f"An answer must consist of whole statements, but one is {answer.strip()!r}.") from None
    match last:
        case ast.Return():
            return "return ...  # your answer"
        case ast.Assign(targets=[ast.Name(id=name)]):
            return f"{name} = ...  # your answer"
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return f"{name} = ...  # replace this line with your definition"
        case ast.Assign(targets=[ast.Tuple(elts=names)]):
            return f"{', '.join(map(ast.unparse, names))} = {', '.join(['...'] * len(names))}  # your answers"
    return "...  # your code"
