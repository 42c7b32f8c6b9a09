"""What we need to know of each programming language: a table of its grammar's names.

docs/researchers/rubric-data.md says how to add one.
"""

import builtins
from collections.abc import Mapping
from typing import NamedTuple


class Language(NamedTuple):
    """Node types of the grammar in the package `tree_sitter_<its key in TABLES>`.

    Attributes:
        strings: Literals that are read as one piece.
        functions: Nodes that open a scope.
        classes: Nodes whose names are members, and so never the program's own to change.
        uses: What an identifier is at each place, which is "parent" or "parent.field". A
            "variable", "parameter" or "function" is bound there, and a "global" at the top level.
            A "member" is no variable, a "keyword" names an argument, a "called" name is read by a
            call, and a "kept" one must stay as it is everywhere. At any other place it is read.
        given: A pattern for the names that a program may use without binding them.
        comments: Nodes that mean nothing.
        imports: Nodes whose names, down to their grandchildren, are kept.
        verbatim: Nodes that mention names which are not identifiers. Those names are kept.
        declarators: Whether names are bound as in C, by declarators that nest.
    """

    strings: tuple[str, ...]
    functions: tuple[str, ...]
    classes: tuple[str, ...]
    uses: Mapping[str, str]
    given: str
    comments: tuple[str, ...] = ("comment",)
    imports: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    declarators: bool = False

    def use(self, parent: str | None, field: str | None) -> str:
        """What an identifier is in the `field` of a `parent`: one of `uses`, or "read"."""
        return self.uses.get(f"{parent}.{field}") or self.uses.get(parent or "", "read")


def _uses(**places: str) -> dict[str, str]:
    return {place: use for use, listed in places.items() for place in listed.split()}


_PYTHON = Language(
    strings=("string",),
    functions=("function_definition", "lambda"),
    classes=("class_definition",),
    uses=_uses(
        variable="""assignment.left augmented_assignment.left for_statement.left for_in_clause.left
            named_expression.name pattern_list tuple_pattern list_pattern list_splat_pattern
            dictionary_splat_pattern as_pattern_target""",
        parameter="""parameters lambda_parameters typed_parameter default_parameter.name
            typed_default_parameter.name""",
        function="function_definition.name",
        member="attribute.attribute keyword_pattern",
        keyword="keyword_argument.name",
        called="call.function",
        kept="class_definition",
    )
    | {"global_statement": "global"},
    given="|".join(vars(builtins)),
    imports=("import_statement", "import_from_statement", "aliased_import"),
)
_C = Language(
    strings=("string_literal", "char_literal"),
    functions=("function_definition",),
    classes=(),
    uses=_uses(called="call_expression.function", function="function_declarator.declarator"),
    given="stdin|stdout|stderr",
    verbatim=("preproc_arg",),
    declarators=True,
)
_CPP = _C._replace(
    strings=(*_C.strings, "raw_string_literal"),
    functions=(*_C.functions, "lambda_expression"),
    uses={
        **_C.uses,
        **_uses(
            variable="reference_declarator structured_binding_declarator",
            member="qualified_identifier using_declaration template_function.name",
        ),
    },
    given=f"{_C.given}|cin|cout|cerr|endl|fixed|boolalpha",
    # The grammar takes a member for a plain name inside a method.
    verbatim=(*_C.verbatim, "field_identifier"),
)
_JAVA = Language(
    strings=("string_literal", "character_literal"),
    functions=("method_declaration", "constructor_declaration", "lambda_expression"),
    classes=("class_body", "enum_body", "interface_body", "record_declaration"),
    uses=_uses(
        variable="""variable_declarator.name enhanced_for_statement.name resource.name
            instanceof_expression.name type_pattern record_pattern_component""",
        parameter="""formal_parameter.name catch_formal_parameter.name inferred_parameters
            lambda_expression.parameters""",
        member="""field_access.field method_invocation.name method_declaration.name
            scoped_identifier element_value_pair.key class_declaration.name enum_declaration.name
            interface_declaration.name constructor_declaration.name record_declaration.name""",
        kept="method_reference",
    ),
    given=r"[A-Z]\w*",
    comments=("line_comment", "block_comment"),
)
_JAVASCRIPT = Language(
    strings=("string", "regex"),
    functions=(
        "function_declaration",
        "function_expression",
        "arrow_function",
        "method_definition",
    ),
    classes=(),
    uses=_uses(
        variable="""variable_declarator.name for_in_statement.left array_pattern rest_pattern
            pair_pattern.value assignment_pattern.left""",
        parameter="formal_parameters arrow_function.parameter catch_clause.parameter",
        function="function_declaration.name",
        called="call_expression.function",
        member="class_declaration.name",
        kept="export_specifier",
    ),
    given=r"[A-Z]\w*|console|document|window|module|exports|process|arguments",
    imports=("import_clause", "named_imports"),
    verbatim=("shorthand_property_identifier", "shorthand_property_identifier_pattern"),
)

TABLES = {"python": _PYTHON, "c": _C, "cpp": _CPP, "java": _JAVA, "javascript": _JAVASCRIPT}
