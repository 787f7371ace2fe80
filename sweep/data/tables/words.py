"""When two names or labels are the same, and how a cell is shown in a message."""

import re
import unicodedata
from typing import Any

WITH_POINT = re.compile(r"-?[0-9]{1,15}\.[0-9]+(?:[eE][-+][0-9]{1,2})?")
NAMES_SHOWN = 30


def tidy(text: Any) -> str:
    """A name or label without the differences in spaces and accents that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", str(text)).strip("\0").split())


def loose(text: str) -> str:
    """A word without its case or final point, which is what two spellings of it share."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".") or text


def as_label(text: str) -> str:
    """A cell as a category: the same for 1 and 1.0, or true and TRUE, which programs rewrite."""
    text = tidy(text.strip())
    if WITH_POINT.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text.lower() if text.lower() in ("true", "false") else text


def quoted(value: Any) -> str:
    """A cell or name as a message shows it: in quotes, escaped, and cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(names: list[str], most: int = NAMES_SHOWN) -> str:
    """The first `most` of these names as a message lists them, and a count of the rest."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
