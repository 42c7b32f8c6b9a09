"""The generated course of `feedback demo`."""

from metalearn import feedback as fb
from metalearn.cli.feedback.demo import fill_demo
from metalearn.data import generate_course


def test_the_demo_has_references_and_a_test_that_decides_its_option(tmp_path):
    fill_demo(tmp_path)
    questions = generate_course(students=240).questions
    with fb.Course(tmp_path) as course:
        books = [fb.read_gradebook(course, each) for each in fb.question_ids(course)]
    assert len(books) == 3
    for book in books:
        submissions = questions[book.rubric.question_id].submissions
        assert book.tied[:, -1].tolist() == ["syntax-error" in each.labels for each in submissions]
        assert book.rubric.references[0] in {each.text for each in submissions if not each.labels}
