import pytest

from metalearn.data.rubrics import Question, Submission
from metalearn.data.rubrics.courses import generate_course
from metalearn.prototransformer.code.preprocessing import preprocess


def rewrite(text, language, mode):
    question = Question("q", "", "", language, (), (Submission("a", "a", text),))
    return preprocess(question, mode).submissions[0].text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f(é, b=1): return f(é.b) # b", "def func1(var1, var2=1): return func1(var1.b) # b"),
        ("import math as m, os\nx = m.pi, os", "import math as m, os\nvar1 = m.pi, os"),
        ("def main(): sum = 0\nprint(sum([]))", "def main(): var1 = 0\nprint(sum([]))"),
        ("max = max(1, 2)", "max = max(1, 2)"),
        ("key = 1; sorted(var1, key=key)", "var2 = 1; sorted(var1, key=var2)"),
        ("def f(a, b): f(a, b=b)", "def func1(var1, b): func1(var1, b=b)"),
        ("class A:\n n = 1\n def m(s): s.m(n)", "class A:\n n = 1\n def m(var1): var1.m(n)"),
        ("def f():\n global g\n g = 1\ng", "def func1():\n global var1\n var1 = 1\nvar1"),
        ("[f'{a} a' for a, *b in c]", "[f'{var1} a' for var1, *var2 in c]"),
        ("with o() as h: (n := h)", "with o() as var1: (var2 := var1)"),
    ],
)
def test_renaming_python(text, expected):
    assert rewrite(text, "python", "rename") == expected


def test_renaming_c():
    text = """#define LAST (size - 1)
int puts(const char *), {f}(int), size; extern int errno;
struct p {{ int x; }};
int main() {{ struct p {x}, *{a}[2]; puts("x"); return {f}({x}.x) + sizeof({a}) + size + errno; }}
int {f}(int {n}) {{ return ({n}) - 1; }}"""
    original = text.format(f="less", x="x", a="all", n="n")
    assert rewrite(original, "c", "rename") == text.format(f="func1", x="var1", a="var2", n="var3")


def test_snake_case():
    text = "MaxN = getHTTPCode('aB')  # aB\nraise ValueError(myVar, my_var, TOP, x.toList)"
    expected = "max_n = get_http_code('aB')  # aB\nraise ValueError(myVar, my_var, TOP, x.to_list)"
    assert rewrite(text, "python", "snake_case") == expected
    assert rewrite(text, "english", "snake_case") == rewrite(text, "python", "none") == text
    assert rewrite("#define A aB\nint aB, cD;", "c", "snake_case") == "#define A aB\nint aB, c_d;"
    with pytest.raises(ValueError, match="Unknown preprocessing 'camel'"):
        rewrite(text, "python", "camel")


@pytest.mark.parametrize("mode", ["rename", "snake_case"])
def test_programs_keep_their_bytecode(mode):
    def instructions(code):
        constants = [instructions(c) if hasattr(c, "co_code") else c for c in code.co_consts]
        return code.co_code, constants, [line for *_, line in code.co_lines()]

    changed = 0
    for question in generate_course(students=12).questions.values():
        rewritten = preprocess(question, mode)
        assert preprocess(rewritten, mode) == rewritten
        for old, new in zip(question.submissions, rewritten.submissions, strict=True):
            changed += old.text != new.text
            before, after = (instructions(compile(s.text, "", "exec")) for s in (old, new))
            assert before == after
    assert changed > 15
