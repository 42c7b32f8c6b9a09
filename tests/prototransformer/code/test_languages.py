import numpy as np
import pytest

from metalearn.prototransformer.code.alike import canonical_form
from metalearn.prototransformer.code.languages import TABLES
from metalearn.prototransformer.code.mutations import MUTATION_KINDS, mutate
from metalearn.prototransformer.code.names import own_names
from metalearn.prototransformer.code.syntax import parse, tokens
from metalearn.prototransformer.kernel.patterns import VIEWS, find_patterns

# XS, SUM and ITEM are each program's own names.
PROGRAMS = {
    "python": """def main(XS):
    SUM = 0  # so far
    for ITEM in XS:
        if ITEM > 1 and not False:
            SUM += max(ITEM, 2) * 3
        print("seen so far", XS.size)
    print(SUM)
    return SUM
""",
    "c": """int main(int *XS) {
    int SUM = 0; // so far
    for (int ITEM = 0; ITEM < 9; ITEM++) {
        if (XS[ITEM] > 1 && !false) SUM += fmax(ITEM, 2) * 3;
        puts("seen so far");
    }
    printf("%d", SUM);
    return SUM;
}""",
    "cpp": """int main(std::vector<int> &XS) {
    int SUM{0}; // so far
    for (const auto &ITEM : XS) {
        if (ITEM > 1 && !false) SUM += std::max(ITEM, 2) * 3;
        cout << "seen so far" << XS.size() << std::endl;
    }
    cout << SUM;
    return SUM;
}""",
    "java": """class Main { int size; int total(int[] XS) {
    int SUM = 0; // so far
    for (int ITEM : XS) {
        if (ITEM > 1 && !false) SUM += Math.max(ITEM, 2) * 3;
        System.out.println("seen so far" + XS.length + this.size);
    }
    System.out.println(SUM + size);
    return SUM;
} }""",
    "javascript": """function main(XS) {
    let SUM = 0; // so far
    for (const ITEM of XS) {
        if (ITEM > 1 && !false) SUM += Math.max(ITEM, 2) * 3;
        console.log("seen so far", XS.length);
    }
    console.log(SUM);
    return SUM;
}""",
}


def program(language, names=("xs", "total", "item")):
    text = PROGRAMS[language]
    for old, new in zip(("XS", "SUM", "ITEM"), names, strict=True):
        text = text.replace(old, new)
    return text


def keys(text, language, *views):
    found = find_patterns(text, language)
    return [key for key, view in zip(found.keys, found.views, strict=True) if VIEWS[view] in views]


def health(text, language):
    return keys(text, language, "health")


@pytest.mark.parametrize("language", TABLES)
class TestEveryLanguage:
    def test_the_table_names_nodes_of_the_grammar(self, language):
        table, grammar = TABLES[language], parse("", language).language
        places = [place.partition(".") for place in table.uses]
        listed = *table.strings, *table.functions, *table.classes, *table.comments, *table.imports
        for kind in (*listed, *table.verbatim, *(kind for kind, _, _ in places)):
            assert grammar.id_for_node_kind(kind, True), kind
        assert all(grammar.field_id_for_name(field) for _, _, field in places if field)

    def test_its_own_names_are_found_everywhere(self, language):
        found = [name.text for name in own_names(PROGRAMS[language], language)]
        words = [token.text for token in tokens(PROGRAMS[language], language)]
        assert found == [word for word in words if word in ("XS", "SUM", "ITEM")]
        assert "far" not in words

    def test_names_comments_and_layout_do_not_count(self, language):
        other = program(language, "abc").replace("so far\n", "other\n\n").replace(" > ", ">")
        assert canonical_form(other, language) == canonical_form(program(language), language)

        def shapes(text):
            return keys(text, language, "tokens", "flow")

        assert shapes(other) == shapes(program(language))

    @pytest.mark.parametrize("kind", MUTATION_KINDS)
    def test_every_fault_can_be_made_and_counts(self, language, kind):
        mutant = mutate(program(language), language, np.random.default_rng(0), kind)
        if kind == "indentation" and language != "python":
            assert mutant is None
        else:
            forms = {canonical_form(text, language) for text in (mutant.text, program(language))}
            assert len(forms) == 2

    def test_an_unknown_name_is_noticed(self, language):
        assert health(program(language), language) == []
        typo = program(language).replace("return total", "return totl")
        assert health(typo, language) == ["unknown"]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("let a = 1, b = 2; f({a}, {c: b})", "javascript", "b b"),
        ("import {a} from 'm'; const g = v => a(v)", "javascript", "g v v"),
        ("class A { int n; void f(int n, int k) { this.n = n + k; } }", "java", "k k"),
        ("struct P { int x; int f(int y) { return x + y; } }; int x;", "cpp", "y y"),
    ],
)
def test_names_that_others_depend_on_are_kept(text, language, expected):
    assert [name.text for name in own_names(text, language)] == expected.split()


def test_forms_of_prose_and_broken_programs():
    assert canonical_form("It  Boils.\n", "english") == canonical_form("it boils .", "english")
    assert canonical_form("-1", "english") != canonical_form("1", "english")
    assert canonical_form("if a\n  b\n\n", "python") == canonical_form("if a \n  b", "python")
    assert canonical_form("if a\n  b", "python") != canonical_form("if a\nb", "python")
    assert canonical_form("'a\\n b'", "python") != canonical_form("'a\\n c'", "python")


def test_an_f_strings_format_is_part_of_the_form():
    forms = {canonical_form(f'print(f"{{x:{spec}}}")', "python") for spec in (".2f", ".0f", ">9")}
    assert len(forms) == 3
