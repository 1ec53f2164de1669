import subprocess
import sys

import pytest

from deeplearn.cli import COMMANDS, labs


def test_the_module_runs_and_lists_the_commands_without_loading_heavy_libraries():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "deeplearn"], capture_output=True, text=True)
    assert done.returncode == 0 and all(command in done.stdout for command in COMMANDS)
    assert not {"numba", "matplotlib", "scipy"} & set(done.stderr.split())


@pytest.mark.parametrize("words", [["trian"], ["train"], ["labs", "start"], ["demo", "--device", "tpu"]])
def test_wrong_usage_is_one_line(refused, words):
    assert "--help" in refused(*words)


def test_ctrl_c_is_one_line(cli, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(labs, "run", interrupted)
    assert cli("labs") == (130, "", ["deeplearn: stopped."])
