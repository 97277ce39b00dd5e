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


def query(seed):
    draw = random.Random(seed)

    def form(kind, depth):
        is_leaf = kind not in CHOICES and (depth >= DEPTH or kind not in FORMS or draw.random() < 0.3)
        chosen = draw.choice(FORMS[f"={kind}" if is_leaf else kind])
        return re.sub(r"<(\w+)>", lambda hole: form(hole[1], depth + (kind not in CHOICES)), chosen)

    return form("query", 0)
