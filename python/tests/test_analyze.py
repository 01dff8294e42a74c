import json
import sys
from pathlib import Path

import pytest

import whyoom
from support import CAUSE, LOG, python, run


@pytest.mark.parametrize(
    "log", [LOG, LOG.encode("utf-16"), "\udcff\n" + LOG], ids=["str", "bytes", "surrogate"]
)
def test_a_log_gets_its_diagnosis(log: str | bytes) -> None:
    report = whyoom.analyze(log)
    assert (report.failed, report.cause, report.verdict) == (True, CAUSE, "retry")
    assert report.data["incidents"][0]["events"][0]["tried"] == 394 << 20
    assert report.fingerprint == report.data["incidents"][0]["fingerprint"]
    assert CAUSE in str(report)


def test_another_error_is_no_failure() -> None:
    report = whyoom.analyze("KeyError: 'label'")
    assert (report.failed, report.cause, report.verdict, report.fingerprint) == (False, None, None, None)


def test_source_is_one_path_or_several() -> None:
    Path("-code").mkdir()
    Path("-code/train.py").write_text("import torch\nloss = model(batch)\n")
    for source in ("-code", Path("-code"), ["-code/train.py"]):
        location = whyoom.analyze(LOG, source=source).data["incidents"][0]["location"]
        assert Path(location["file"]) == Path("-code/train.py")


def test_bad_arguments_name_their_fault() -> None:
    with pytest.raises(whyoom.WhyoomError, match="empty"):
        whyoom.analyze("")
    with pytest.raises(whyoom.WhyoomError, match="bacth"):
        whyoom.analyze(LOG, facts={"bacth": 8})
    with pytest.raises(whyoom.WhyoomError, match="missing"):
        whyoom.analyze(LOG, source="missing")
    with pytest.raises(TypeError, match="content"):
        whyoom.analyze(Path("crash.log"))  # type: ignore[arg-type]


def test_configuration_does_not_change_what_is_returned() -> None:
    plain = whyoom.analyze(LOG)
    Path("whyoom.toml").write_text('format = "sarif"\ncolor = "always"\ntee = true\n')
    assert whyoom.analyze(LOG) == plain


def test_the_module_is_the_command_line_without_path() -> None:
    Path("crash.log").write_text(LOG)
    done = run(sys.executable, "-m", "whyoom", "crash.log", "--format=json", PATH="")
    assert done.returncode == 1
    assert json.loads(done.stdout)["incidents"][0]["causes"][0]["id"] == CAUSE


def test_torch_is_never_imported() -> None:
    Path("torch.py").write_text("print('imported')")
    done = python(f"import whyoom\nwhyoom.install()\nprint(whyoom.analyze({LOG!r}).cause)")
    assert done.stdout == f"{CAUSE}\n"


def test_a_runs_folder_a_configuration_and_a_good_run_are_evidence() -> None:
    Path("run/.hydra").mkdir(parents=True)
    Path("run/.hydra/config.yaml").write_text("data:\n  batch_size: 48\n")
    Path("run/train.log").write_text(LOG)
    Path("-now.yaml").write_text("batch_size: 48\n")
    Path("then.sh").write_text("B=12\npython train.py --batch_size $B\n")
    for report in (
        whyoom.analyze(files=Path("run"), good="then.sh"),
        whyoom.analyze(LOG, files=["-now.yaml"], good=[Path("then.sh")]),
        whyoom.analyze(LOG, source="-now.yaml", good="then.sh"),
    ):
        assert report.failed
        assert [(it["name"], it["before"], it["after"]) for it in report.data["changes"]] == [
            ("batch", 12, 48)
        ]
        assert "batch 12 → 48" in report.text
    with pytest.raises(TypeError, match="files="):
        whyoom.analyze()
