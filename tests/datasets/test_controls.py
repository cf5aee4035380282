"""A capture's dataset passes only with its control on record."""

import pytest

import leakbench
from leakbench.datasets.native import manifest
from tests.boards.bench import gadget, run


@pytest.mark.usefixtures("short_sleeps")
def test_a_capture_passes_only_once_its_control_is_recorded(project, monkeypatch):
    campaign, dataset = gadget(project, "refresh"), project.folder / "dataset"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("leakbench.workflows.boards.run.controls", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(campaign, out=project.folder, traces=200)
    assert "control is not recorded as passed" in leakbench.analyze(dataset).reason
    assert "no control" in " ".join(leakbench.export(dataset, out=project.folder / "a.npz"))

    older = manifest.load(dataset)
    del older[manifest.CONTROLS]
    (dataset / manifest.MANIFEST).write_bytes(manifest.encode(older))
    report = leakbench.analyze(dataset)
    assert (report.traces, "older version" in report.reason) == (200, True)

    assert run(campaign, out=project.folder, traces=200).verdict == "pass"
    assert leakbench.analyze(dataset).verdict == leakbench.analyze(project.folder).verdict == "pass"
