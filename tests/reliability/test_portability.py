"""Nothing needs a UTF-8 locale, a display, fork or the modules that only POSIX has."""

import os
import subprocess
import sys

import pytest

BARE = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONWARNDEFAULTENCODING": "1"}
PRELUDE = """
import os, sys, warnings
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
vars(os).pop("fork", None)
warnings.filterwarnings("error", category=EncodingWarning, module="deeplearn")
"""


@pytest.fixture
def run(tmp_path):
    def run(code):
        kept = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "MPLBACKEND"}
        command = [sys.executable, "-c", PRELUDE + code]
        done = subprocess.run(command, env=kept | BARE, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    return run


def test_the_commands_print_labels_that_the_terminal_has_no_letters_for(run, tmp_path):
    rows = [f"{n % 2 + n / 100},{['açaí', '梨'][n % 2]}" for n in range(30)]
    (tmp_path / "fruit.csv").write_text("\n".join(["größe,class", *rows]), encoding="utf-8")
    printed = run(r"""
from deeplearn.cli import main
assert main(["train", "fruit.csv", "--label", "class", "--epochs", "50"]) == 0
assert main(["classify", "net.npz", "fruit.csv"]) == 0
""")
    assert printed.count(rb"\u68a8") >= 15 or printed.count("梨".encode()) >= 15


def test_training_plots_texts_and_labs_work_on_a_bare_system(run, tmp_path):
    run("""
import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli import main
net = dl.Network([L.FeatureInput(1), L.FullyConnected(2), L.Softmax(), L.Classification()])
net = dl.train(net, [[0], [1]], ["\\xe9", "\\xfc"], epochs=2, plot=True, checkpoint="run")
net.history.plot(file="history.png")
dl.plot.show()
assert dl.datasets.text("austen") and dl.models.imagenet_classes() is not None
assert main(["labs"]) == 0
""")
    assert (tmp_path / "history.png").exists()
