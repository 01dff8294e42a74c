"""`pytest --whyoom`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generator

import pytest

from whyoom import _exception, _probe

if TYPE_CHECKING:
    from pluggy import Result

_MAX_TESTS_NAMED = 5


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("whyoom").addoption(
        "--whyoom", action="store_true", help="explain the tests that fail because memory ran out"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("whyoom"):
        config.pluginmanager.register(_Plugin(config), "whyoom-diagnoses")


class _Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.probe = _probe.start(prints=False)

    def pytest_runtest_logstart(self) -> None:
        self.probe.restart()

    # The outermost wrapper sees a report after other plugins have marked it as an expected failure.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[Any]
    ) -> Generator[None, Result[pytest.TestReport], None]:
        outcome = yield
        if outcome.excinfo is None:
            self.attach(outcome.get_result(), call)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Result[pytest.CollectReport], None]:
        outcome = yield
        if outcome.excinfo is None:
            self.attach(outcome.get_result(), getattr(outcome.get_result(), "call", None))

    def attach(
        self, report: pytest.TestReport | pytest.CollectReport, call: pytest.CallInfo[Any] | None
    ) -> None:
        """Puts the diagnosis on the report as plain strings, which pytest-xdist carries between processes."""
        if not report.failed or call is None or call.excinfo is None:
            return
        try:
            error = call.excinfo.value
            # A test that starts a training process has the failure in its captured output.
            text = "\n".join([*(content for _, content in report.sections), _exception.as_text(error)])
            diagnosis = _exception.diagnose(text, _exception.frame_files(error), color=self.wants_color())
            if diagnosis.failed:
                vars(report)["whyoom"] = [f"{diagnosis.fingerprint} {diagnosis.cause}", diagnosis.text]
        except Exception as problem:
            vars(report)["whyoom"] = [str(problem), f"whyoom could not look at this error: {problem}\n"]

    def wants_color(self) -> bool:
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        return terminal is not None and bool(terminal.hasmarkup)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        failures: dict[str, tuple[str, list[str]]] = {}
        for report in terminalreporter.getreports("error") + terminalreporter.getreports("failed"):
            if hasattr(report, "whyoom"):
                key, text = report.whyoom
                failures.setdefault(key, (text, []))[1].append(report.nodeid)
        if failures:
            terminalreporter.section("whyoom")
        for text, tests in failures.values():
            for test in tests[:_MAX_TESTS_NAMED]:
                terminalreporter.line(test, bold=True)
            if len(tests) > _MAX_TESTS_NAMED:
                terminalreporter.line(f"and {len(tests) - _MAX_TESTS_NAMED} more tests", bold=True)
            terminalreporter.line(f"\n{text}")
