"""The page of commands, from their argument parsers."""

import re
from argparse import Action, ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module

from recbole_guesr.cli import COMMANDS
from recbole_guesr.cli.options import add_load_options
from recbole_guesr.conversion.options import add_table_flags
from tools.reference.text import link, listed, sentence, table

_INTRODUCTION = """# Commands

`recbole-guesr COMMAND --help` prints the same. `python -m recbole_guesr` is another name for the program, and
`python run_recbole_guesr.py` in a clone is `train`. Results go to stdout, and logs and warnings to stderr.
The exit status is 0, 2 after a mistake in a setting or a file, and 130 after Ctrl-C."""
_SHARED = {"Reading a table": add_table_flags, "Opening a model": add_load_options}


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    shared = {heading: rows(_parser(add)._actions) for heading, add in _SHARED.items()}
    for name in COMMANDS:
        module = import_module(f"recbole_guesr.cli.{name}")
        parser = _parser(module.add_arguments)
        own = rows(parser._actions)
        also = [heading for heading, flags in shared.items() if set(flags) <= set(own)]
        yield f"## {name}"
        yield sentence(module.__doc__, name)
        yield f"```text\nrecbole-guesr {name} {_usage(parser._actions)}\n```"
        yield _table(row for row in own if not any(row in shared[heading] for heading in also))
        if also:
            yield f"It also takes the flags under {listed(map(link, also))}."
        if parser.epilog:
            yield _with_code(parser.epilog)
    for heading, flags in shared.items():
        yield f"## {heading}"
        yield _table(flags)


def _parser(add_arguments: Callable[[ArgumentParser], None]) -> ArgumentParser:
    parser = ArgumentParser(add_help=False)
    add_arguments(parser)
    return parser


def rows(actions: Iterable[Action]) -> list[tuple[str, str]]:
    return [
        (
            ", ".join(f"`{form}`" for form in [_form(action), *action.option_strings[1:]]),
            _with_code(sentence(action.help and action.help % vars(action), _form(action))),
        )
        for action in actions
    ]


def _form(action: Action) -> str:
    name = "/".join(action.choices or ()) or action.metavar or action.dest.upper()
    value = f"{name}..." if action.nargs in ("+", "...") else str(name)
    if not action.option_strings:
        return value
    return action.option_strings[0] + ("" if action.nargs == 0 else f" {value}")


def _usage(actions: list[Action]) -> str:
    shown = [action for action in actions if action.required or not action.option_strings]
    forms = [_form(action) if action.required else f"[{_form(action)}]" for action in shown]
    return " ".join(forms + ["[FLAGS]"] * any(action.option_strings for action in actions))


def _with_code(text: str) -> str:
    """Help is plain text, so its flags are marked as code here."""
    return re.sub(r"""--[\w.:]*\w(=('.*'|[\w.]*\w))?|\\t""", r"`\g<0>`", text)


def _table(flags: Iterable[tuple[str, str]]) -> str:
    return table(("Argument", "Meaning"), flags)
