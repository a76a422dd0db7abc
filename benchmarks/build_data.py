"""Build the data sets sports and yelp-s3 from the files of S3-Rec (Zhou et al., CIKM 2020).

    git clone https://github.com/RUCAIBox/CIKM2020-S3Rec
    python benchmarks/build_data.py CIKM2020-S3Rec [--data_path=dataset]

It reads the clone, and contacts nothing. The files hold no times, so a row's timestamp is its place in the
user's sequence. The rows are from McAuley et al. (SIGIR 2015) and the Yelp Open Dataset, whose terms apply.
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path

from recbole_guesr.files import write_texts

# Each data set's name in S3-Rec, and the start of the SHA-256 of the two files behind our results.
SOURCES = {"sports": ("Sports_and_Outdoors", "985b46ed987b4764"), "yelp-s3": ("Yelp", "6461a1bf4558ce8a")}


def interactions(path):
    """Each line of the file has a user, and then that user's items, oldest first."""
    rows = ["user_id:token\titem_id:token\ttimestamp:float\n"]
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        ids = line.split()
        if len(ids) == 1 or not all(each.isdecimal() for each in ids):
            raise ValueError(f"line {number} should be a user's number and then item numbers")
        rows += [f"{ids[0]}\t{item}\t{place}\n" for place, item in enumerate(ids[1:], 1)]
    if len(rows) == 1:
        raise ValueError("it has no rows")
    return "".join(rows)


def items(path):
    """The file maps each item to its attributes: its brand and its categories, by number."""
    attributes = json.loads(path.read_bytes())
    rows = [f"{item}\t{' '.join(map(str, attributes[item]))}\n" for item in sorted(attributes, key=int)]
    return "".join(["item_id:token\tcategories:token_seq\n", *rows])


def converted(convert, path):
    try:
        return convert(path)
    except (OSError, ValueError, TypeError) as error:
        sys.exit(f"Cannot read {path} of a clone of RUCAIBox/CIKM2020-S3Rec: {error}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path, help="the clone, or its data folder")
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="where the data sets go")
    options = parser.parse_args(arguments)
    folder = options.clone / "data" if (options.clone / "data").is_dir() else options.clone
    texts, lines = {}, []
    for name, (source, expected) in SOURCES.items():
        rows = converted(interactions, folder / f"{source}.txt")
        described = converted(items, folder / f"{source}_item2attributes.json")
        target = options.data_path / name
        texts |= {target / f"{name}.inter": rows, target / f"{name}.item": described}
        is_same = hashlib.sha256((rows + described).encode()).hexdigest().startswith(expected)
        verdict = "the same as" if is_same else "NOT the same as"
        lines.append(f"{target}: {len(rows.splitlines()) - 1:,} rows, {verdict} the data behind our results")
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode():
            sys.exit(f"{path} holds other data. Move it, or choose another --data_path.")
    for path in texts:
        path.parent.mkdir(parents=True, exist_ok=True)
    write_texts(texts)
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
