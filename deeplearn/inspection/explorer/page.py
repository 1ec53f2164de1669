"""The page is page.html with its style, its scripts and the network's numbers written into it."""

import html
import json
import os
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from deeplearn import checks
from deeplearn.inspection.explorer.contents import contents
from deeplearn.io.atomic import replacing


class Page:
    """A notebook shows it. It needs no network connection, and no Python once it is saved."""

    def __init__(self, text: str, samples: int) -> None:
        self.html, self.samples = text, samples

    def save(self, file: str | os.PathLike) -> Path:
        path = Path(file).expanduser()
        with replacing(path) as stream:
            stream.write(self.html.encode())
        return path

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" title="Network explorer" style="width: 100%; height: 720px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Explorer of {self.samples} samples, {len(self.html) / 1e6:.1f} MB. Use .save('page.html').>"


@checks.suggests_options
def explore(
    net: Any,
    x: Any,
    labels: Any = None,
    *,
    most: int | None = None,
    title: str = "Network explorer",
    file: str | os.PathLike | None = None,
) -> Page:
    """A page on which to pick a sample, see every layer, and click a value for its receptive field and its arithmetic.

    `net` is a Network of images or features, a CNN, an NN or a pipeline. The page holds the first `most` samples of
    x: by default up to 20, as far as they fit into about 2 MB. `labels` are their true classes.
    """
    data = contents(net, x, labels, None if most is None else checks.whole_number("most", most))
    folder = resources.files(__package__)
    read = {name: (folder / name).read_text("utf-8") for name in ("page.html", "page.css", "sums.js", "page.js")}
    text = Template(read["page.html"]).substitute(
        title=html.escape(str(title)),
        style=read["page.css"],
        script=read["sums.js"] + read["page.js"],
        data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the script element
    )
    page = Page(text, len(data["samples"]))
    if file is not None:
        page.save(file)
    return page
