"""When two names or labels are the same, and how a cell is shown in a message."""

import re
import unicodedata
from typing import Any

WITH_POINT = re.compile(r"-?[0-9]{1,15}\.[0-9]+(?:[eE][-+][0-9]{1,2})?")


def tidy(text: Any) -> str:
    """Text without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", str(text)).strip("\0").split())


def loose(text: str) -> str:
    """What two spellings of one word have in common."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".") or text


def as_label(text: str) -> str:
    """Programs rewrite 1 as 1.0 and true as TRUE when they save a file; the label is the same."""
    text = tidy(text.strip())
    if WITH_POINT.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text.lower() if text.lower() in ("true", "false") else text


def quoted(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
