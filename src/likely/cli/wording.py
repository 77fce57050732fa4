"""The library's advice names its Python arguments. Here it is put in the words of the command."""

from __future__ import annotations

import re
import shlex

_CHOICES = (
    "sep|decimal|sheet|header|na|strip|encoding|missing|criterion|link|max_terms|c_hat|nobs|priors|method"
    "|folds"
)
_OPTIONS = (
    "sep|decimal|sheet|header|na|encoding|max_terms|c_hat|nobs|keep|start|fixed|bounds|priors|reps|draws"
)
# A name in backticks may be a column's. After these words it is an option's.
_LEADS = "[Gg]ive|[Uu]se|[Ss]et|[Ll]eave out|[Cc]heck|option|with|for|in|or"


def for_the_shell(text: str) -> str:
    text = re.sub(r"\b(start|fixed|priors)=\{([^{}]*)\}", _mapping, text)
    text = re.sub(rf"""(?<![\w(])`?({_CHOICES})=("[^"]*"|'[^']*'|\d+)`?""", _choice, text)
    text = re.sub(rf"\b({_LEADS}) `({_OPTIONS})=?`", lambda found: f"{found[1]} {_flag(found[2])}", text)
    for python, shell in _PHRASES.items():
        text = text.replace(python, shell)
    return text


_PHRASES = {
    "`confint()` gives": "--method profile gives",
    '`confint(method="bootstrap")` gives': 'in Python, `confint(method="bootstrap")` gives',
    "give `newdata` with": "give a file, or --at, with",
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _choice(found: re.Match[str]) -> str:
    return f"{_flag(found[1])} {shlex.quote(found[2] if found[2].isdigit() else found[2][1:-1])}"


def _mapping(found: re.Match[str]) -> str:
    pairs = re.sub(r"""(["'])(.*?)\1: (?:lk\.)?""", r"\2=", found[2]).replace(", ", ",")
    return f"{_flag(found[1])} {shlex.quote(pairs)}"
