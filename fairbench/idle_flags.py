"""Every flag acts, or says that it does not. This is the one list of where each does not."""

from collections.abc import Mapping
from dataclasses import dataclass

from fairbench.errors import InputError
from fairbench.options import flag_of
from fairbench.progress import log


@dataclass(frozen=True)
class Idle:
    """The keywords that cannot act in one situation, with spaces between, and the `reason` that follows each flag.

    A flag is `refused` if it asks for other figures than would be given. One that is `ignored` gets a notice, so that
    a script can hand one set of flags to several commands.
    """

    reason: str
    refused: str = ""
    ignored: str = ""


SITUATIONS = {
    "column": Idle(
        "needs a model, and a column of decisions or scores is none",
        refused="baseline linked proxies test_data classes codes model_missing",
        ignored="proof_budget train_on_all trust device",
    ),
    "held": Idle("applies only to evaluate, on files, without --baseline or --amounts", "scheduler"),
    "decisions": Idle("applies to a model or to --scores, not to decisions that are already made", "threshold"),
    "amounts": Idle(
        "applies to decisions, and not to --amounts",
        "predictions scores selected threshold classes favorable baseline proxies score_label",
    ),
    "no_scores": Idle("applies to --scores or --amounts", "lower_is_better", "no_lower_is_better"),
    "no_counts": Idle("applies only with --counts, the column of how many people each row stands for", "selected"),
    "no_baseline": Idle("applies only with --baseline", "tolerance baseline_threshold"),
    "saved": Idle(
        "does not apply to a saved model, which knows its columns and classes and is no pickle",
        refused="drop categorical train_on_all test_data codes model_missing",
        ignored="classes trust",
    ),
    "outside": Idle("applies only to a model that fairbench trains", ignored="device train_on_all"),
    "own_rows": Idle("applies to a saved model only with --dataset", ignored="keep"),
    "no_label": Idle("applies only with --label", ignored="favorable"),
    "benchmark": Idle("applies to evaluate, which can audit a trained model", refused="within over probabilities"),
    "repair": Idle(
        "cannot steer a repair, which needs each row's group and weighs all rows together. Use it in `evaluate`, on "
        "the new model",
        refused="within over probabilities",
    ),
    "no_proxies": Idle("applies to augment only with --proxies", ignored="legitimate"),
    "no_threshold": Idle("applies to predict only with --threshold T or P%", ignored="favorable"),
    "saved_predicts": Idle("does not bear on a saved model's predictions", ignored="label sensitive keep"),
    "no_share": Idle("bears on a saved model's predictions only with --threshold P%", ignored="weights counts"),
    "no_top": Idle("bears on predictions only with --threshold P%", ignored="within"),
    "inspect": Idle(
        "changes nothing that inspect shows, and only goes into the description that --to writes",
        ignored="within over reference min_group proxies legitimate proof_budget train_on_all",
    ),
    "augment": Idle(
        "does not apply to augment, which measures nothing",
        ignored="within over probabilities favorable reference min_group proof_budget train_on_all",
    ),
    "copies": Idle(
        "applies to augment only with --proxies, as every column is written",
        ignored="label drop keep weights score_label split_by",
    ),
    "no_draws": Idle("applies only with --counterparts or --proxies", ignored="seed"),
    "no_links": Idle("needs [[links]] in a description, and no --proxies", ignored="linked"),
    "no_listing": Idle("does not apply to JSON or CSV, which list every row", ignored="limit"),
    "other_format": Idle("does not apply to this kind of table", ignored="sheet separator header_row text_encoding"),
}


def check_flags(given: Mapping[str, object], **situations: object) -> None:
    """Stop at, or give notice of, each `given` keyword that is idle in one of the `situations` that are true.

    >>> check_flags({"tolerance": 0}, no_baseline=True)
    Traceback (most recent call last):
    fairbench.errors.InputError: --tolerance applies only with --baseline. Leave it out.
    """
    names = [name for name, value in given.items() if value is not None and value is not False]
    for idle in (SITUATIONS[name] for name, holds in situations.items() if holds):
        for name in names:
            if name in idle.refused.split():
                raise InputError(f"{flag_of(name)} {idle.reason}. Leave it out.")
            if name in idle.ignored.split():
                log.warning(f"{flag_of(name)} has no effect here: it {idle.reason}.")
