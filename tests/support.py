"""Small generated data sets, and shortcuts from settings to RecBole objects."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_guesr.training.configuration import configure, gather
from recbole_guesr.training.run import prepare

HEADER = "user_id:token\titem_id:token\trating:float\ttimestamp:float"


def write_table(path, header, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, *("\t".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_dataset(rows, name="shop", header=HEADER, categories=None):
    """Write dataset/<name>/, RecBole's default place. `categories` maps an item to its cell."""
    if categories:
        write_table(f"dataset/{name}/{name}.item", "item_id:token\tcategories:token_seq", categories.items())
    return write_table(f"dataset/{name}/{name}.inter", header, rows)


def rows_of(sequences):
    """(user, item, rating, time) rows from {user: items, oldest first}, a second apart."""
    return [
        (user, item, 1 + (place + len(str(item))) % 5, 1_700_000_000 + place)
        for user, items in sequences.items()
        for place, item in enumerate(items)
    ]


def walks(users=40, items=30, shortest=5, longest=14, seed=0):
    """Sequences that step through the catalogue, so the next item can be learned."""
    random = np.random.default_rng(seed)
    sequences = {}
    for user in range(users):
        steps = random.choice([1, 2], random.integers(shortest, longest + 1), p=[0.85, 0.15])
        sequences[f"u{user}"] = [f"i{place % items}" for place in random.integers(items) + steps.cumsum()]
    return sequences


def config_for(model, dataset="shop", **settings):
    return configure(gather((), {"model": model, "dataset": dataset, "show_progress": False, **settings}))


def loaders_for(model, dataset="shop", **settings):
    """The training, validation and test loaders."""
    return prepare(config_for(model, dataset, **settings))


def tokens_by_user(dataset, rows):
    """{user: items} of an Interaction, in the file's own ids."""
    users = dataset.id2token(dataset.uid_field, rows[dataset.uid_field].numpy()).tolist()
    items = dataset.id2token(dataset.iid_field, rows[dataset.iid_field].numpy()).tolist()
    sequences = {}
    for user, item in zip(users, items, strict=True):
        sequences.setdefault(user, []).append(item)
    return sequences


def shop_rows(users=150, items=120, visits=8, repeats=0.0, seed=0):
    """A table with real times. A visit has two items: the one after the user's latest, and one at random.

    With the chance `repeats`, the second is one that the user had before.
    """
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        place, had = random.integers(items), []
        for time in np.sort(random.integers(1_700_000_000, 1_730_000_000, visits)):
            place = next(each % items for each in range(place + 1, 9 * items) if each % items not in had)
            unseen = [each for each in range(items) if each != place and each not in had]
            second = random.choice(had if had and random.random() < 2 * repeats else unseen)
            had += [place, second]
            rows += [(f"u{user}", f"i{each}", time) for each in (place, second)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def without_figures(monkeypatch):
    """Drawing a comparison's figures takes longer than training small models."""
    monkeypatch.setattr("recbole_guesr.comparison.report.plots.draw", lambda _: {})
    monkeypatch.setattr("recbole_guesr.comparison.report.page.render", lambda *_: "")
