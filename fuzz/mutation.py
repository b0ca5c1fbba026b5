"""Changes JSON by its structure, since changed bytes seldom get past the parser."""

import json
import re
from copy import deepcopy
from pathlib import Path

_MODELS = "".join(path.read_text() for path in (Path(__file__).parent.parent / "protocol").glob("*.py"))
# Every field name and tag of the wire models.
WORDS = sorted({*re.findall(r"(?m)^    (\w+): ", _MODELS), *re.findall(r'"([\w.]+)"', _MODELS)})
ODD = [None, True, False, 0, 1, -1, 2**70, 0.5, 1e308, "", " ", "\n", "%d{", "\ud83d", "é😀\0", "{}", "null", [], {}]


def places(value):
    """Each (container, key) at any depth."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutate(document, donors, random):
    """Changes a list or an object in place. `donors` are `places` in the samples, to graft from."""
    for _ in range(random.choice((1, 1, 2, 4))):
        if not (found := list(places(document))):
            return
        holder, key = random.choice(found)
        donor, name = random.choice(donors)
        kin = [other[at] for other, at in random.sample(donors, 200) if at == key] or [donor[name]]
        match random.randrange(8):
            case 0:
                del holder[key]
            case 1:
                holder[key] = deepcopy(random.choice(ODD))
            case 2:
                holder[key] = random.choice((random.choice(WORDS), [holder[key]], json.dumps(holder[key])))
            case 3 if isinstance(text := holder[key], str):
                holder[key] = text[: random.randrange(len(text) + 1)]
            case 4 if isinstance(holder, dict):
                holder[random.choice(WORDS)] = deepcopy(random.choice((*ODD, donor[name])))
            case 5 if isinstance(holder, dict):
                holder[str(name)] = deepcopy(donor[name])
            case 4 | 5:
                holder.insert(key, deepcopy(random.choice((*holder, *kin))))
            case _:
                holder[key] = deepcopy(random.choice(kin))
