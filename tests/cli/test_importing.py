"""The subcommands that import, and that put an import right."""

from click.testing import CliRunner

from metalearn import feedback as fb
from metalearn.cli import main


def test_from_a_dry_run_to_a_deletion(tmp_path, monkeypatch):
    def run(command):
        return CliRunner().invoke(main, ["feedback", *command.split()]).output

    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("id,text,slow\n" + "".join(f"s{n},{n},1\n" for n in range(30)))
    (tmp_path / "late.csv").write_text("id,text,sluggish\nx,late,0\n")
    (tmp_path / "tests.csv").write_text("id,sums\ns0,1\nnobody,0\n")
    (tmp_path / "class.csv").write_text("id,name\ny,Student One\n")
    assert "s28, s29)" in run("import c q.csv --dry_run")
    assert not (tmp_path / "c").exists()
    assert "New submissions: 30 (s0, " in run("import c q.csv")
    assert "match no submission: 1 (nobody)" in run("results c tests.csv --question=q --tests=sums")
    assert "import of tests.csv is undone" in run("undo-import c")
    assert "1 new" in run("import c late.csv")
    assert "takes pairs such as" in run("merge c late q --columns=slow")
    assert "sluggish as slow" in run("merge c late q --columns=sluggish=slow")
    assert "Roster: 1 new" in run("roster c class.csv")
    run("merge-students c x y")
    run("rename c q loops")
    with fb.Course("c") as course:
        book = fb.read_gradebook(course, "loops")
        assert (book.student_ids[-1], book.marks[-1].tolist()) == ("y", [0])
        run("delete c loops")
        assert fb.question_ids(course) == []
