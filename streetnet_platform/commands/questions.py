"""Asks the user what the files leave open."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from streetnet_platform.common.progress import console
from streetnet_platform.errors import AmbiguousError, InputError

Settled = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Settle one of the city's settings, such as crimes.crs."
    ),
]


def asking[T](work: Callable[[dict[str, str]], T], settled: list[str] | None) -> T:
    """Do the work, and again after each answer. With no terminal, a question is an error."""
    if bad := [text for text in settled or () if "=" not in text]:
        raise InputError(f"--set takes KEY=VALUE, and not {bad[0]!r}.")
    answers = {k.strip(): v for k, _, v in (text.partition("=") for text in settled or ())}
    while True:
        try:
            return work(answers)
        except AmbiguousError as question:
            if not (sys.stdin and sys.stdin.isatty()):
                raise InputError(f"{question} Add: --set {question.setting}=...") from None
            answers[question.setting] = _ask(question)


def _ask(question: AmbiguousError) -> str:
    console.print(f"{question.problem}.")
    numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    for number, choice in numbered.items():
        console.print(f"{number:>4}  {choice}")
    answer = typer.prompt(question.setting + ("" if numbered else question.hint), err=True)
    return numbered.get(answer.strip(), str(answer).strip())
