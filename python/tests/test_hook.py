import io
import sys
from pathlib import Path

import pytest

from support import CAUSE, MESSAGE, RAISE, python
from whyoom._exception import wants_color

INSTALL = "import whyoom; whyoom.install(); whyoom.install()\n"


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_one_diagnosis_follows_the_untouched_traceback(encoding: str) -> None:
    plain = python(f"\n{RAISE}")
    done = python(INSTALL + RAISE, PYTHONIOENCODING=encoding)
    assert done.returncode == plain.returncode
    assert done.stderr.startswith(plain.stderr)
    assert done.stderr.count(CAUSE) == 1


@pytest.mark.parametrize("error", ["KeyError('label')", "KeyboardInterrupt", "SystemExit(3)"])
def test_other_errors_look_as_they_do_without_it(error: str) -> None:
    plain, done = python(f"\nraise {error}"), python(f"{INSTALL}raise {error}")
    assert (done.returncode, done.stderr) == (plain.returncode, plain.stderr)


def test_an_earlier_hook_still_runs() -> None:
    done = python(f"import sys\nsys.excepthook = lambda *_: print('earlier')\n{INSTALL}{RAISE}")
    assert done.stdout == "earlier\n"
    assert CAUSE in done.stderr


def test_a_thread_is_explained_and_its_tensors_are_freed() -> None:
    done = python(
        f"{INSTALL}import gc, threading, weakref\n"
        "gc.disable()\n"
        "def work():\n"
        "    tensor = threading.Event()\n"
        "    weakref.finalize(tensor, print, 'freed')\n"
        f"    {RAISE}\n"
        "thread = threading.Thread(target=work)\n"
        "thread.start()\n"
        "thread.join()\n"
        "print('joined')\n"
    )
    assert CAUSE in done.stderr
    assert done.stdout == "freed\njoined\n"


def test_its_own_trouble_is_one_message_after_the_error() -> None:
    Path("whyoom.toml").write_text("not toml")
    done = python(INSTALL + RAISE)
    assert done.stderr.count("Traceback") == 1
    assert done.stderr.index(MESSAGE) < done.stderr.index("whyoom could not")
    assert "whyoom.toml" in done.stderr


def test_the_configuration_on_the_command_line_is_read() -> None:
    Path("job.yaml").write_text("batch_size: [")
    done = python(f"import sys; sys.argv = ['job.py', '--config=job.yaml']\n{INSTALL}{RAISE}")
    assert "job.yaml:1 could not be parsed" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="no terminal gets colour there")
def test_a_dumb_terminal_gets_no_colour(monkeypatch: pytest.MonkeyPatch) -> None:
    class Terminal(io.StringIO):
        def isatty(self) -> bool:
            return True

    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, expected in [("xterm", True), ("dumb", False)]:
        monkeypatch.setenv("TERM", name)
        assert wants_color(Terminal()) is expected
