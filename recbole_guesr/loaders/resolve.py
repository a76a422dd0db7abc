"""The one step in which the data decides each `auto`. Nothing after it changes a setting."""

from logging import getLogger

import numpy as np
from recbole.config import Config

from recbole_guesr.data.clock import has_clock
from recbole_guesr.data.future import returning_users, split_by_time
from recbole_guesr.data.splits import TRAIN, VALID, repeat_share
from recbole_guesr.errors import UserError
from recbole_guesr.host.contract import contract_of, is_stock
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.settings import defaults
from recbole_guesr.settings.base import Statistics

FEWEST_RETURNING = 100
# The share of training rows that must be repeats for a seen item to be a candidate. The published cuts under
# the per-user protocols hide seen items, and the one with most repeats has 6%.
REPEATS_IN_FUTURE, REPEATS_BY_USER = 0.02, 0.1


def resolve(config: Config, dataset: RowDataset) -> None:
    """Replace each `auto`, from a dataset that is loaded but not yet built."""
    settings = config.final_config_dict
    users, items = (dataset.inter_feat[field].to_numpy() for field in (dataset.uid_field, dataset.iid_field))
    if config["protocol"] in ("auto", "future"):
        settings |= _protocol(config, users, dataset.checked_times())
    # RecBole's own split comes too late, so there all rows count.
    trained = slice(None) if is_stock(config) else dataset.raw_parts == TRAIN
    is_future = config["protocol"] == "future"
    settings["take_in_validation"] = takes_in_validation(config["take_in_validation"], config["protocol"])
    if config["exclude_seen"] == "auto":
        share = repeat_share(users[trained], items[trained], dataset.checked_times()[trained])
        settings["exclude_seen"] = share < (REPEATS_IN_FUTURE if is_future else REPEATS_BY_USER)
        if not config["exclude_seen"]:
            getLogger().info(
                "%.0f%% of the training rows are repeats, so seen items are candidates.", 100 * share
            )
    lengths = np.bincount(users[trained])
    rows, active = int(lengths.sum()), int(np.count_nonzero(lengths))
    queries = 0 if is_stock(config) else len(np.unique(users[dataset.raw_parts == VALID]))
    statistics = Statistics(
        n_users=dataset.user_num,
        n_items=dataset.item_num,
        n_targets=rows - active,
        mean_length=rows / active,
        n_validated_users=queries,
        has_attributes=lambda: dataset.item_attributes() is not None,
    )
    settings |= contract_of(config.model_class).settings.resolved(config, statistics)


def takes_in_validation(setting: bool | str | None, protocol: str) -> bool:
    return protocol == "future" if setting == "auto" else bool(setting)


def _protocol(config: Config, users: np.ndarray, times: np.ndarray) -> dict[str, object]:
    """`future` where it can be measured. Otherwise `loo`, unless the user asked for `future`."""
    settings = defaults.read("protocol", "future")
    settings |= {key: config[key] for key in settings if key in config}
    order, asked_for = np.lexsort((times, users)), config["protocol"] == "future"
    reason = "the times are positions in a sequence, not real times"
    if has_clock(users[order], times[order]):
        count = returning_users(users, split_by_time(times, **settings))
        if count >= (1 if asked_for else FEWEST_RETURNING):
            return settings | {"protocol": "future"}
        reason = f"only {count} users with an earlier row come back in a held-out period"
    if asked_for:
        raise UserError(f"protocol=future cannot measure {config['dataset']}: {reason}. Try --protocol=loo.")
    getLogger().info("The protocol is loo and not future, because %s.", reason)
    return {"protocol": "loo"}
