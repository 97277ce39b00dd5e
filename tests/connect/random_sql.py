"""Random queries on the table of people, from the forms in expressions.txt."""

import random
import re
from collections import defaultdict
from pathlib import Path

DEPTH = 3
FORMS = defaultdict(list)
for line in Path(__file__).with_name("expressions.txt").read_text().splitlines():
    if not line.startswith("#"):
        kind, *forms = line.split(" ; ")
        FORMS[kind] += forms
# These only choose among other kinds.
CHOICES = {"query", "any", "key", "total", "window"}
# The share of queries that have two expressions which are nearly the same, and which an optimizer may take for one.
TWINS = 0.15
SWAPS = {"id": "boss", "boss": "id", "name": "dept", "dept": "name", "0": "1", "1": "2", "2": "1", "3": "2"}
SWAPS |= {" > ": " < ", " < ": " > ", "try_add": "try_subtract", "try_subtract": "try_add"}


def twin(expression, draw):
    # A number within a string, a type or a longer number stays.
    places = re.finditer(r"'[^']*'|DECIMAL\(.*?\)|[\w.]+| [<>] ", expression)
    places = [place for place in places if place[0] in SWAPS]
    if not places:
        return expression
    place = draw.choice(places)
    return expression[: place.start()] + SWAPS[place[0]] + expression[place.end() :]


def query(seed):
    draw = random.Random(seed)

    def form(kind, depth):
        is_leaf = kind not in CHOICES and (depth >= DEPTH or kind not in FORMS or draw.random() < 0.3)
        chosen = draw.choice(FORMS[f"={kind}" if is_leaf else kind])
        return re.sub(r"<(\w+)>", lambda hole: form(hole[1], depth + (kind not in CHOICES)), chosen)

    if draw.random() < TWINS:
        first = form(draw.choice(["any", "double", "texts", "ints", "map"]), 0)
        return f"SELECT id, {first} a, {twin(first, draw)} b FROM p"
    return form("query", 0)
