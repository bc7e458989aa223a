"""The Jinja settings of both pages. Every value is escaped unless it is Markup."""

from __future__ import annotations

import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from regrade.console import count, printable

_COMMAND = re.compile(r"`(regrade [^`]*)`")


def environment(*packages: str) -> Environment:
    """For the templates of this package, and those of any others named."""
    jinja = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_value,
        extensions=["jinja2.ext.do"],
    )
    jinja.filters.update(prose=_mark_commands, breakable=_add_line_breaks, thousands="{:,}".format)
    jinja.globals.update(count=count)
    return jinja


def _printable_value(value: object) -> object:
    """Spell out direction overrides, which would make text read as something else."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _mark_commands(sentence: str) -> Markup:
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(printable(sentence)))))


def _add_line_breaks(name: str) -> Markup:
    """Lets a long name wrap between its parts before it must wrap inside one."""
    return Markup(re.sub("[_/:]|[a-z](?=[A-Z])", r"\g<0><wbr>", str(escape(printable(name)))))
