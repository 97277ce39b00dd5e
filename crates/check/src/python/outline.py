"""Reads a PySpark script from standard input, and prints what it uses as JSON. The script is never run.

The one argument is the word that stands for a part of a string that only a run would give.
"""

from __future__ import annotations

import ast
import json
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

HOLE = sys.argv[1]
FUNCTIONS = re.compile(r"pyspark\.sql(?:\.connect)?(?:\.avro|\.protobuf)?\.functions(?:\.builtin)?\.(\w+)")
BRACES = re.compile(r"\{\{|\}\}|(?<!\$)\{([^{}]*)\}")
PERCENT = re.compile(r"%%|%(?:\(\w+\))?[-0-9.]*[sdrf]")
# Their methods have the same names as Spark's.
OTHER_LIBRARIES = {"duckdb", "ibis", "numpy", "pandas", "polars", "psycopg", "psycopg2", "pyarrow", "sqlalchemy"}
EXPRESSION_METHODS = {"selectExpr", "filter", "where"}
TYPE_METHODS = {"cast", "try_cast", "astype", "schema"}
VIEW_METHODS = {"createTempView", "createOrReplaceTempView", "registerTempTable", "saveAsTable", "writeTo"}
FILE_ACCESS = {"read", "write", "readStream", "writeStream", "writeTo"}
PATH_METHODS = {"csv", "json", "load", "orc", "parquet", "save", "text"}
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:/")
# A name that is defined by others many times over would take for ever to spell out.
MAX_DEPTH = 12
MAX_LENGTH = 4 << 20

Fact = dict[str, object]


@dataclass
class Text:
    value: str
    line: int
    keeps_lines: bool = False


class Script:
    def __init__(self, tree: ast.Module) -> None:
        self.nodes = list(ast.walk(tree))
        self.imports: dict[str, str] = {}
        self.star_imports: list[str] = []
        # `None` is for a value that cannot be followed, such as a parameter's.
        self.values: dict[str, list[ast.expr | None]] = defaultdict(list)
        self.texts: dict[ast.expr, Text | None] = {}
        self.continued = {node.value for node in self.nodes if isinstance(node, ast.Attribute)}
        assigned: dict[ast.expr, ast.expr | None] = {}
        for node in self.nodes:
            if isinstance(node, ast.Assign):
                assigned.update(dict.fromkeys(node.targets, node.value))
            elif isinstance(node, ast.AnnAssign):
                assigned[node.target] = node.value
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.values[node.id].append(assigned.get(node))
            elif isinstance(node, ast.arg):
                self.values[node.arg].append(None)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self.values[node.name].append(None)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                self.learn_imports(node)

    def learn_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias, name in zip(node.names, imported_names(node)):  # noqa: B905, since Python 3.9 has no `strict`
            if alias.name == "*":
                self.star_imports.append(name.removesuffix(".*"))
            elif alias.asname or isinstance(node, ast.ImportFrom):
                self.imports[alias.asname or alias.name] = name
            else:
                self.imports[name.partition(".")[0]] = name.partition(".")[0]

    def only_value(self, name: str) -> ast.expr | None:
        values = self.values.get(name, [])
        return values[0] if len(values) == 1 else None

    def origin(self, name: str) -> ast.expr | None:
        """Its one value, not counting those that continue it, as in `reader = reader.option(...)`."""
        values = [value for value in self.values.get(name, []) if not (value and root_name(value) == name)]
        return values[0] if len(values) == 1 else None

    def items(self, node: ast.expr) -> list[ast.expr]:
        """The arguments that `x`, `[x, y]` or `*names` stands for."""
        listed = node.value if isinstance(node, ast.Starred) else node
        value = self.only_value(listed.id) if isinstance(listed, ast.Name) else listed
        return value.elts if isinstance(value, (ast.List, ast.Tuple)) else [node]

    def chain(self, node: ast.expr) -> list[str]:
        """`spark.read.format("csv")` gives spark, read, format, also by way of variables and imports."""
        names: list[str] = []
        followed = set()
        while True:
            if isinstance(node, ast.Attribute):
                names.append(node.attr)
                node = node.value
            elif isinstance(node, ast.Call):
                node = node.func
            elif isinstance(node, ast.Name) and node.id not in followed and (value := self.origin(node.id)):
                followed.add(node.id)
                node = value
            elif isinstance(node, ast.Name):
                return self.imports.get(node.id, node.id).split(".") + names[::-1]
            else:
                return ["", *names[::-1]]

    def full_name(self, node: ast.expr) -> str:
        """Of something imported. For anything else it is empty."""
        if isinstance(node, ast.Attribute):
            return (owner := self.full_name(node.value)) and f"{owner}.{node.attr}"
        return self.imports.get(node.id, "") if isinstance(node, ast.Name) else ""

    def text(self, node: ast.expr, depth: int = 0) -> Text | None:
        """The string that an expression gives, with holes for what is not known."""
        if node not in self.texts:
            text = self.spell(node, depth + 1) if depth < MAX_DEPTH else None
            self.texts[node] = text if text and len(text.value) <= MAX_LENGTH else None
        return self.texts[node]

    def spell(self, node: ast.expr, depth: int) -> Text | None:
        def part(value: ast.expr | None) -> str:
            text = value and self.text(value, depth)
            return text.value if text else HOLE

        def written(value: str) -> Text:
            return Text(value, node.lineno, value.count("\n") == (node.end_lineno or 0) - node.lineno)

        if isinstance(node, ast.Constant) and isinstance(node.value, (str, int, float)):
            return written(str(node.value).lower() if isinstance(node.value, bool) else str(node.value))
        if isinstance(node, ast.Name):
            value = self.only_value(node.id)
            return self.text(value, depth) if value else None
        if isinstance(node, ast.FormattedValue):
            return self.text(node.value, depth) if node.format_spec is None and node.conversion == -1 else None
        if isinstance(node, ast.JoinedStr):
            return written("".join(map(part, node.values)))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            if is_number(node.left) and is_number(node.right):
                return None
            return Text(part(node.left) + part(node.right), node.lineno)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and (form := self.text(node.left, depth)):
            filled = PERCENT.sub(lambda found: "%" if found[0] == "%%" else HOLE, form.value)
            return Text(filled, form.line, form.keeps_lines)
        if isinstance(node, ast.Call) and self.full_name(node.func) == "textwrap.dedent" and node.args:
            return self.text(node.args[0], depth)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            form = self.text(node.func.value, depth) if node.func.attr in ("format", "strip") else None
            if form and node.func.attr == "format":
                return formatted(form, {word.arg or "": part(word.value) for word in node.keywords})
            return form
        return None

    def facts(self) -> Iterator[Fact]:
        for node in self.nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                yield from (fact(node, "import", name=name) for name in imported_names(node))
            elif isinstance(node, ast.Attribute):
                yield from self.attribute_facts(node)
            elif isinstance(node, ast.Call):
                yield from self.call_facts(node)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values):  # noqa: B905
                    yield from self.setting_facts(key, value) if key else ()
            elif isinstance(node, ast.Tuple) and len(node.elts) == 2 and not self.is_key(node.elts[1]):
                yield from self.setting_facts(*node.elts)

    def attribute_facts(self, node: ast.Attribute) -> Iterator[Fact]:
        before = self.chain(node.value)
        # An attribute of `self` is the script's own, whatever its name. `self._sc` still holds a context.
        if before[0] not in OTHER_LIBRARIES and (before, node.attr) != (["self"], "rdd"):
            yield fact(node, "attribute", name=node.attr, before=before, is_continued=node in self.continued)

    def call_facts(self, call: ast.Call) -> Iterator[Fact]:
        *before, method = self.chain(call.func)
        first = call.args[0] if call.args else next((word.value for word in call.keywords), None)
        if function := FUNCTIONS.fullmatch(self.full_name(call.func)):
            yield from self.function_facts(call, function[1], first)
        elif isinstance(call.func, ast.Name):
            yield from self.plain_call_facts(call, call.func.id, first)
        elif before and before[0] not in OTHER_LIBRARIES and first:
            yield from self.method_facts(call, before, method, first)

    def plain_call_facts(self, call: ast.Call, name: str, first: ast.expr | None) -> Iterator[Fact]:
        if self.imports.get(name, "").startswith("pyspark."):
            yield fact(call, "class", name=self.imports[name].rpartition(".")[2])
        if name in self.imports or name in self.values:
            return
        if name in ("eval", "exec"):
            yield fact(call, "unknown", what=f"the code that `{name}` is given")
        elif name == "expr":
            yield from self.function_facts(call, name, first)
        elif any(FUNCTIONS.fullmatch(f"{module}.{name}") for module in self.star_imports):
            yield fact(call, "possible_function", name=name)
        elif not self.star_imports:
            yield fact(call, "global", name=name)

    def function_facts(self, call: ast.Call, name: str, first: ast.expr | None) -> Iterator[Fact]:
        if name == "expr" and first:
            yield self.text_fact("expression", first) or fact(call, "unknown", what="an expression that is computed")
        elif name in ("call_function", "call_udf") and first and (called := self.constant(first)):
            yield fact(call, "sql_function", name=called)
        else:
            yield fact(call.func, "function", name=name)

    def method_facts(self, call: ast.Call, before: list[str], method: str, first: ast.expr) -> Iterator[Fact]:
        found: list[Fact | None] = []
        if method == "sql":
            has_arguments = len(call.args) + len(call.keywords) > 1
            found.append(self.text_fact("sql", first, has_arguments))
            if not found[0]:
                yield fact(call.func, "unknown", what="SQL that is computed or read from elsewhere")
        elif method in EXPRESSION_METHODS:
            found += [self.expression_fact(method, item) for given in call.args for item in self.items(given)]
        elif method == "agg" and isinstance(first, ast.Dict):
            names = filter(None, map(self.constant, first.values))
            found += [fact(first, "possible_function", name=name) for name in names]
        elif method in ("addArtifact", "addArtifacts"):
            texts = filter(None, map(self.text, call.args))
            found += [fact(call, "jar") for text in texts if text.value.endswith(".jar")]
        elif method in TYPE_METHODS:
            found.append(self.text_fact("type", first))
        elif method in ("config", "set", "setIfMissing") and len(call.args) + len(call.keywords) == 2:
            named = {word.arg: word.value for word in call.keywords}
            given = call.args + [named[name] for name in ("key", "value") if name in named]
            yield from self.setting_facts(*given) if len(given) == 2 else ()
        elif method == "register" and before[-1] in ("udf", "udtf") or method == "registerFunction":
            found.append(self.name_fact("own_function", first, "the name of a function that is registered"))
        elif method in VIEW_METHODS and (name := self.constant(first)):
            yield fact(call, "own_table", name=name)
        yield from filter(None, found)
        if FILE_ACCESS.intersection(before):
            yield from self.file_facts(call, method, first)

    def expression_fact(self, method: str, node: ast.expr) -> Fact | None:
        """An argument of `filter` may be a column, and `a + b` is then no text."""
        start = node
        while isinstance(start, ast.BinOp):
            start = start.left
        found = self.text_fact("expression", node) if self.text(start) and not is_number(start) else None
        if not found and method == "selectExpr":
            return fact(node, "unknown", what="an expression that is computed")
        return found

    def file_facts(self, call: ast.Call, method: str, first: ast.expr) -> Iterator[Fact]:
        formats = [first] if method in ("format", "using") else []
        formats += [word.value for word in call.keywords if word.arg == "format"]
        yield from (self.name_fact("format", name, "a format that is computed") for name in formats)
        paths = [word.value for word in call.keywords if word.arg == "path"]
        if method in PATH_METHODS or (method == "option" and self.constant(first) == "path"):
            paths += [item for given in call.args for item in self.items(given)]
        for path in paths:
            if (text := self.text(path)) and SCHEME.match(text.value):
                yield fact(call.func, "path", path=text.value.replace(HOLE, "..."))

    def setting_facts(self, key: ast.expr, value: ast.expr) -> Iterator[Fact]:
        if self.is_key(key):
            yield fact(key, "setting", key=self.constant(key), value=self.constant(value))

    def is_key(self, node: ast.expr) -> bool:
        return bool(re.fullmatch(r"(spark|unskew)\.\S+", self.constant(node) or ""))

    def constant(self, node: ast.expr) -> str | None:
        text = self.text(node)
        return text.value if text and HOLE not in text.value else None

    def name_fact(self, kind: str, node: ast.expr, doubt: str) -> Fact:
        name = self.constant(node)
        return fact(node, kind, name=name) if name else fact(node, "unknown", what=doubt)

    def text_fact(self, kind: str, node: ast.expr, has_arguments: bool = False) -> Fact | None:
        text = self.text(node)
        if not text or not text.value.replace(HOLE, "").strip():
            return None
        if has_arguments:
            text = formatted(text, {})
        is_partial = has_arguments or HOLE in text.value
        written = {"sql": text.value, "keeps_lines": text.keeps_lines, "is_partial": is_partial}
        return fact(node, kind, **written) | {"line": text.line}


def root_name(node: ast.expr) -> str | None:
    """`a` of `a.b().c`."""
    while isinstance(node, (ast.Attribute, ast.Call)):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return node.id if isinstance(node, ast.Name) else None


def is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and not isinstance(node.value, str)


def imported_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    prefix = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
    return [prefix + alias.name for alias in node.names]


def formatted(form: Text, values: dict[str, str]) -> Text:
    filled = BRACES.sub(lambda found: found[0][0] if found[1] is None else values.get(found[1], HOLE), form.value)
    return Text(filled, form.line, form.keeps_lines and filled.count("\n") == form.value.count("\n"))


def fact(node: ast.expr | ast.stmt, kind: str, **details: object) -> Fact:
    """An attribute is where its name is, which in a long chain of calls is many lines below the start."""
    line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno
    return {"kind": kind, "line": line, **details}


def main() -> None:
    warnings.simplefilter("ignore")
    try:
        facts = list(Script(ast.parse(sys.stdin.buffer.read())).facts())
    except (SyntaxError, ValueError) as error:
        version = "{}.{}".format(*sys.version_info)
        cause = f"Python {version} cannot read this script: {getattr(error, 'msg', error)}"
        facts = [{"kind": "syntax_error", "line": getattr(error, "lineno", None) or 1, "cause": cause}]
    except (RecursionError, MemoryError):
        facts = [{"kind": "unknown", "line": 1, "what": "the whole script, which is nested too deeply to read"}]
    # A string may hold half of a character, which JSON cannot.
    sys.stdout.buffer.write(json.dumps(facts, ensure_ascii=False).encode(errors="replace"))


main()
