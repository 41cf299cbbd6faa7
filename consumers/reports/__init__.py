"""The questions that condorbus answers. Each is one folder, whose `question.py` declares it."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from condorbus.consumers.engine.question import Question

QUESTIONS = ("query", "usage", "capacity", "report", "why", "nodes", "summary", "findings")


def question_named(name: str) -> "type[Question]":
    """It is imported only now, so that a command loads no other."""
    return cast("type[Question]", getattr(import_module(f"{__name__}.{name}.question"), name.capitalize()))
