"""Compiled code follows its sources, and never swallows an interrupt."""

import collections
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

from lmstore.runtime import compiling

PROGRAM = """
import numpy as np
from lmstore.scoring.index.build import _place_children
rows = np.full(12, -1)
_place_children(np.zeros(1, int), np.array([0, 8]), np.arange(8, dtype=np.int32), rows)
print(rows.tolist())
"""


def test_cached_code_follows_a_change_in_another_file(tmp_path):
    """The kernel's own file stays as it is, which is all that Numba's cache watches."""
    shutil.copytree(ROOT / "lmstore", tmp_path / "lmstore", ignore=lambda *_: ["__pycache__"])

    def answer(mode, afterwards=""):
        settings = {
            "PYTHONPATH": str(tmp_path),
            "LMSTORE_JIT": mode,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        command = [sys.executable, "-c", PROGRAM + afterwards]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings)

    before = answer("always")
    assert list(tmp_path.rglob("*_place_children*.nbi"))
    # Cached code loads without Numba's compiler, which would import SciPy's linear algebra.
    assert answer("always", "import sys; assert 'scipy.linalg' not in sys.modules") == before
    layout = tmp_path / "lmstore" / "scoring" / "index" / "layout.py"
    layout.write_text(layout.read_text().replace("0x9E3779B1", "0x51ED270B"))
    assert before != answer("always") == answer("never")


STEP = 1
TABLE = np.arange(3)


def uses_a_constant(x):
    return x + STEP


def uses_all(values):
    return [uses_a_constant(x) + TABLE[0] for x in values]


@pytest.mark.parametrize(
    ("name", "value"), [("STEP", 2), ("TABLE", np.ones(3)), ("uses_a_constant", lambda x: x)]
)
def test_constants_arrays_and_helpers_are_all_ingredients(monkeypatch, name, value):
    before = list(compiling._ingredients(uses_all))
    monkeypatch.setitem(globals(), name, value)
    assert list(compiling._ingredients(uses_all)) != before


def test_the_order_of_a_named_tuples_fields_is_an_ingredient():
    def made_from(fields):
        def first(pair: collections.namedtuple("Pair", fields)):
            return pair.a

        return list(compiling._ingredients(first))

    assert made_from("a b") == made_from("a b") != made_from("b a")


def test_size_alone_decides_when_to_compile(monkeypatch):
    monkeypatch.delenv("LMSTORE_JIT", raising=False)
    monkeypatch.setattr(compiling, "_elements", 0)
    sizes = compiling.INTERPRETED_ELEMENTS - 1, 1, 1, 0
    assert list(map(compiling._is_compiled, sizes)) == [False, False, True, True]


# Sends the signal from inside the callback by which LLVM asks for cached machine code.
INTERRUPTED = """
import os, sys, time
from numba.core.codegen import JITCodeLibrary as Library
from lmstore.cli.main import main
load, unsent = Library._object_getbuffer_hook.__func__, [int(sys.argv.pop(1))]
def interrupt(cls, module):
    if unsent:
        os.kill(os.getpid(), unsent.pop())
        time.sleep(0.05)
    return load(cls, module)
Library._object_getbuffer_hook = classmethod(interrupt)
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_code_loads_stops_the_write(cats, copy, stop):
    before = (path := copy(cats)).read_bytes()
    result = subprocess.run(
        [
            sys.executable,
            "-c",
            INTERRUPTED,
            str(stop.value),
            "ingest",
            "-",
            "--replace",
            "--db",
            path,
        ],
        input=b"new text",
        env=os.environ | {"LMSTORE_JIT": "always"},
        capture_output=True,
        check=False,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert (result.returncode, b"Traceback" in result.stderr) == (130, False)
    assert path.read_bytes() == before
