from typer.testing import CliRunner

from floorcast.cli.main import app


def routes(*arguments):
    return CliRunner().invoke(app, ["routes", *map(str, arguments)])


def test_a_page_and_both_exports_need_no_other_program(model_store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    page, bpmn, pnml = (tmp_path / f"routes.{kind}" for kind in ("html", "bpmn", "pnml"))
    flags = ["--out", page, "--bpmn", bpmn, "--pnml", pnml, "--given", "family=Gear"]
    run = routes("--model", model_store, *flags, "--max-routes", 2)
    assert "Key routes: 2," in run.stdout
    assert "Key routes for family = Gear" in page.read_text("utf-8")
    assert all("Gear Cutting" in path.read_text("utf-8") for path in (page, bpmn, pnml))


def test_one_file_is_not_written_twice(model_store, tmp_path):
    run = routes("--model", model_store, "--out", tmp_path / "a", "--pnml", tmp_path / "a")
    assert "different files" in str(run.exception)
