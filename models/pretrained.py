"""Where Keras keeps the weights of the `transfer` model's base. Nothing here downloads them."""

import os
from pathlib import Path

ALPHA = 0.5  # MobileNet's width, which the file's name has as 5_0
FETCH = f"keras.applications.MobileNet(alpha={ALPHA}, include_top=False)"


def cached_weights() -> Path | None:
    """The file of the base's ImageNet weights, if Keras has it."""
    home = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()
    file = home / "models" / "mobilenet_5_0_224_tf_no_top.h5"
    return file if file.is_file() else None


def notes() -> tuple[str, ...]:
    """What a user should know about the base's weights."""
    if file := cached_weights():
        return (f"the base has the ImageNet weights in {file}.",)
    return (
        "no ImageNet weights are cached, so the base has random weights and the scores say nothing "
        f"about transfer learning. To download them, call {FETCH} once in Python.",
    )
