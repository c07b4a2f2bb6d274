"""What a killed writer left is cleared by the next one."""

import subprocess
import sys
import time

import psutil
import pytest

KILLED = """
import os, pathlib, sys
from lmstore.io.outputs import open_checked
with open_checked(pathlib.Path(sys.argv[1])):
    os._exit(1)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no zombie processes")
def test_the_part_of_a_writer_that_no_one_has_waited_for(cats, tmp_path):
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path / "kept.txt"]) as writer:
        while psutil.Process(writer.pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
        assert list(tmp_path.glob(".*.part"))
        cats.model().filter(["the cat sat"], tmp_path / "kept.txt")
        assert [path.name for path in tmp_path.iterdir()] == ["kept.txt"]
