"""The question about an objective whose name suggests the other direction."""

import re

from sweep.errors import InputError
from sweep.spec.schema import Spec

_MORE_IS_BETTER = re.compile(
    r"(?:b|top\d+)?acc(?:uracy)?\d*|(?:roc|pr)?auc|auroc|auprc|aucpr|f1(?:score)?|fbeta|precision"
    r"|recall|r2|m?iou|map\d*|ndcg|mrr|bleu|rouge(?:\d|l|lsum)?|dice|jaccard|mcc|psnr|ssim|reward"
)
_LESS_IS_BETTER = re.compile(
    r"(?:m?log)?loss(?:es)?|m?err(?:ors?)?|r?msl?e|s?mape|mae|nll|perplexity|ppl|wer|cer"
    r"|deviance|brier"
)
# Elsewhere in a name these only qualify it, as in `l2_norm` and `top1_index`.
_AS_LAST_WORD = {"l1": -1, "l2": -1, "top1": 1, "top5": 1}
# These make another quantity of a score, as in `accuracy_drop`, so the name says nothing.
_DERIVED = re.compile(
    r"drop|gap|diff|difference|delta|change|gain|reduction|decrease|improvement|std|var|variance"
    r"|minus|inv|inverse|to|until|time|seconds|latency|cost|penalty|regret|size"
)
_NEGATED = re.compile(r"(?:(?:mean|best|cv|train|val|valid|validation|eval|test)_)*neg(?:ative)?_")


def check_directions(spec: Spec) -> None:
    """Refuses to minimize a score or maximize a loss, unless the file has `trust_direction`."""
    for objective in () if spec.trust_direction else spec.objectives:
        if _suggested_sign(objective.metric) == -objective.sign:
            better, right = ("less", "minimize") if objective.sign > 0 else ("more", "maximize")
            raise InputError(
                f"the name {objective.metric} says that {better} is better, so this would pick the "
                f"worst trial. Write `{right}: {objective.metric}`, or add "
                "`trust_direction: true` if you mean it.",
                (objective.direction,),
            )


def _suggested_sign(metric: str) -> int:
    """1 if the name says that more is better, -1 if less, and 0 if it does not say."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", metric)  # as in valLoss
    # The word after `per` is a unit, as in `loss_per_token`.
    words = re.findall(r"[a-z\d]+", re.sub(r"(?<![a-z])per[\W_]+[a-z\d]+", "", spaced.lower()))
    # scikit-learn's `d2_log_loss_score` and its like are the share of a loss that is explained.
    if "d2" in words or any(map(_DERIVED.fullmatch, words)):
        return 0
    sign = 0
    # Losses come first, since `dice_loss` is one.
    if any(map(_LESS_IS_BETTER.fullmatch, words)) or "crossentropy" in "".join(words):
        sign = -1
    elif any(map(_MORE_IS_BETTER.fullmatch, words)) or "likelihood" in words:
        sign = 1
    elif words:
        sign = _AS_LAST_WORD.get(words[-1], 0)
    return -sign if _NEGATED.match("_".join(words)) else sign
