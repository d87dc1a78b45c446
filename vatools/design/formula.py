"""Formulas in lme4's style: ``score ~ prior + (1 + prior | school)``."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from vatools.errors import DataError

_EXAMPLE = "'score ~ prior + (1 | school)'"
_NAME = r"`[^`]+`|[\w.]+"


@dataclass(frozen=True)
class Part:
    """A sum of terms: the outcome, the fixed part or the random part of a formula."""

    text: str
    terms: formulaic.SimpleFormula

    @cached_property
    def uses(self) -> list[list[tuple[str, bool]]]:
        """For each term, the columns it reads and whether ``C()`` makes each a factor."""
        return [[use for factor in term.factors for use in _uses(factor)] for term in self.terms]

    @cached_property
    def names(self) -> list[str]:
        """Each term as it was written."""
        return [":".join(factor.expr for factor in term.factors) for term in self.terms]

    @cached_property
    def variables(self) -> list[str]:
        """The columns of the frame that this part reads."""
        return list(dict.fromkeys(name for term in self.uses for name, _ in term))


@dataclass(frozen=True)
class Formula:
    """A parsed formula. ``group`` is None, and ``random`` empty, in an ordinary regression."""

    text: str
    outcome: Part
    fixed: Part
    random: Part
    group: str | None

    @property
    def name(self) -> str:
        """The outcome's name."""
        return self.outcome.names[0]

    @property
    def parts(self) -> tuple[Part, Part, Part]:
        """The outcome, the fixed part and the random part."""
        return self.outcome, self.fixed, self.random


def parse(text: str) -> Formula:
    """Split a formula into its outcome, fixed part, random part and grouping column.

    >>> formula = parse("score ~ prior + sex + (1 + prior | `school id`)")
    >>> formula.name, formula.fixed.variables, formula.random.variables, formula.group
    ('score', ['prior', 'sex'], ['prior'], 'school id')
    """
    if not isinstance(text, str):
        raise DataError(f"A formula is text, such as {_EXAMPLE}; got {text!r}.")
    return _parse(text)


@lru_cache(maxsize=256)  # sliders and simulations fit the same formula again and again
def _parse(text: str) -> Formula:
    if _outline(text).count("~") != 1:
        raise DataError(f"A formula is text with one '~', such as {_EXAMPLE}; got {text!r}.")
    tilde = _outline(text).index("~")
    outcome = _part("0 + " + text[:tilde], text)
    if len(outcome.terms) != 1 or len(outcome.terms[0].factors) != 1:
        raise DataError(f"{text!r} needs one outcome. For several, pass a list of formulas.")

    fixed, blocks = text[tilde + 1 :], []
    for match in reversed(
        list(re.finditer(r"(?:^|\+)\s*(\(_*\))(?=\s*(?:$|[+-]))", _outline(fixed)))
    ):
        inner = fixed[match.start(1) + 1 : match.end(1) - 1]
        if "|" in _outline(inner):
            blocks.append(inner)
            fixed = fixed[: match.start()] + fixed[match.end() :]
    random, group = _random_term(blocks[::-1], text)
    if power := re.search(r"([\w.]+|`_+`)\s*(\^|\*\*)\s*\d+", _outline(fixed)):
        written = fixed[power.start() : power.end()]
        raise DataError(
            f"In a formula {written} is not a power. Write I({written.replace('^', '**')})."
        )
    return Formula(text, outcome, _part(fixed.strip() or "1", text), _part(random, text), group)


def _outline(text: str) -> str:
    """Blank out what is inside brackets and quotes, keeping every position."""
    text = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", lambda m: f"`{'_' * (len(m[0]) - 2)}`", text)
    depth, outline = 0, ""
    for character in text:
        depth -= character in ")]}"
        outline += "_" if depth > 0 else character
        depth += character in "([{"
    return outline


def _random_term(blocks: list[str], text: str) -> tuple[str, str | None]:
    if not blocks:
        return "0", None
    if any("||" in block for block in blocks):
        raise DataError(f"{text!r} has '||'. School effects are always correlated: write one '|'.")
    groups = [block[_outline(block).index("|") + 1 :].strip() for block in blocks]
    names = list(dict.fromkeys(name for group in groups for name in re.findall(_NAME, group)))
    if len(names) > 1 and (len(blocks) > 1 or re.search(r"[/:+*]", _outline(groups[0]))):
        raise DataError(
            f"{text!r} groups by {names[0]!r} and by a second grouping factor, {names[1]!r}. "
            "Only one is supported: keep the school, and make the other a covariate or `by=`."
        )
    if len(blocks) > 1:
        raise DataError(f"Put the random terms of {text!r} together, as in (1 + x | {groups[0]}).")
    return blocks[0][: _outline(blocks[0]).index("|")], groups[0].strip("`")


def _part(text: str, whole: str) -> Part:
    advice = f"Follow {_EXAMPLE}, with backticks around an awkward name: `prior score`."
    try:
        # "class" is a common column and a Python keyword, which backticks cannot shield in C().
        terms = formulaic.Formula(re.sub(r"\bC\(\s*`?class`?(?=\s*[,)])", "C(Q('class')", text))
    except (FormulaicError, SyntaxError) as error:
        raise DataError(f"Cannot read the formula {whole!r}. {advice}") from error
    if not isinstance(terms, formulaic.SimpleFormula):
        raise DataError(f"The random term of {whole!r} needs its own brackets. {advice}")
    return Part(text.strip(), terms)


def _uses(factor: Factor) -> list[tuple[str, bool]]:
    # formulaic's required_variables misses the arguments of poly() and center().
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return [(factor.expr, False)] * (factor.eval_method is Factor.EvalMethod.LOOKUP)
    code = re.sub(r"""\bQ\((['"])(.+?)\1\)""", r"`\2`", factor.expr)
    quoted = {f"_{i}_": name for i, name in enumerate(re.findall(r"`([^`]+)`", code))}
    for alias, name in quoted.items():
        code = code.replace(f"`{name}`", alias)
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    factors = [call.args[0] for call in calls if call.args and ast.unparse(call.func) == "C"]
    functions = [call.func for call in calls] + [
        node.value
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in TRANSFORMS
    ]
    return [
        (quoted.get(node.id, node.id), node in factors)
        for node in nodes
        if isinstance(node, ast.Name) and node not in functions
    ]
