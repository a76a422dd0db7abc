"""Choose a run's dataset class, samplers and dataloaders. Each function is given RecBole's own first."""

from collections.abc import Callable
from logging import getLogger
from typing import Any

import recbole.data.dataset
from recbole.config import Config
from recbole.data.dataloader import TrainDataLoader
from recbole.data.dataset import Dataset, KnowledgeBasedDataset, SequentialDataset
from recbole.sampler import RepeatableSampler, Sampler
from recbole.utils import ModelType

from recbole_guesr.errors import UserError
from recbole_guesr.host.contract import contract_of, follows_protocols, is_stock, stock_name
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.loaders.reading import LoadedDataset, interaction_files, open_atomic
from recbole_guesr.loaders.resolve import resolve
from recbole_guesr.loaders.sequential import PrefixDataset
from recbole_guesr.settings.layers import STOCK_PROTOCOL

Original = Callable[..., Any]
_STOCK_CLASSES = {ModelType.SEQUENTIAL: SequentialDataset, ModelType.KNOWLEDGE: KnowledgeBasedDataset}


def create_dataset(_original: Original, config: Config) -> Dataset:
    if config["save_dataset"] or config["save_dataloaders"]:
        getLogger().info(
            "Data is read afresh on every run; save_dataset and save_dataloaders have no effect."
        )
        config["save_dataloaders"] = False
    if follows_protocols(config.model_class) and not _holds_ready_prefixes(config):
        dataset = (PrefixDataset if config["MODEL_TYPE"] == ModelType.SEQUENTIAL else RowDataset)(config)
        resolve(config, dataset)
    else:
        dataset = _stock_dataset(config)
    if missing := [name for name in config["selected_features"] or () if name not in dataset.field2type]:
        raise UserError(
            f"{config['model']} reads the item column {missing[0]}, which is not loaded. Name columns "
            "with --selected_features, and list them under `item` in load_col."
        )
    labeled = "labeled" in config["eval_args"]["mode"].values()
    if labeled and dataset.label_field not in dataset.inter_feat:
        raise UserError(
            f"{config['model']} is tested on labels, and {config['dataset']} has no {dataset.label_field} "
            """column. Name one with --LABEL_FIELD, or make one with --threshold="{rating: 4}"."""
        )
    return dataset


def _stock_dataset(config: Config) -> Dataset:
    if contract_of(config.model_class).train_loader_class not in (None, TrainDataLoader):
        raise UserError(
            f"{config['model']} needs one row per interaction, and these files hold ready-made prefixes."
        )
    if config.table and (
        config["MODEL_TYPE"] == ModelType.KNOWLEDGE or stock_name(config.model_class) in ("DIN", "DIEN")
    ):
        raise UserError(
            f"{config['model']} needs more files than a table holds. Give it a data set's folder."
        )
    config.final_config_dict.update(protocol=STOCK_PROTOCOL, take_in_validation=False, exclude_seen=None)
    name = f"{stock_name(config.model_class)}Dataset"
    stock = getattr(recbole.data.dataset, name, _STOCK_CLASSES.get(config["MODEL_TYPE"]))
    # The stock class comes first, so that its own loading steps end in ours.
    return (type(stock.__name__, (stock, LoadedDataset), {}) if stock else LoadedDataset)(config)


def choose_loader(original: Original, config: Config, phase: str) -> type:
    stock = original(config, phase)
    if phase == "train":
        return contract_of(config.model_class).train_loader_class or stock
    mode = config["eval_args"]["mode"]["valid" if phase == "valid" else "test"]
    return stock if is_stock(config) or mode == "labeled" else RankingDataLoader


def create_samplers(
    original: Original, config: Config, dataset: Dataset, built_datasets: list[Dataset]
) -> Any:
    """Training negatives depend on training rows alone; RecBole's popularity counts held-out rows too."""
    if is_stock(config):
        return original(config, dataset, built_datasets)
    negatives = config["train_neg_sample_args"]
    if negatives["distribution"] == "none":
        return None, None, None
    sampler_class = RepeatableSampler if config["repeatable"] else Sampler
    try:
        sampler = sampler_class("train", built_datasets[0], negatives["distribution"], negatives["alpha"])
    except ValueError as error:
        raise UserError(str(error)) from error
    return sampler.set_phase("train"), None, None


def _holds_ready_prefixes(config: Config) -> bool:
    """Whether `benchmark_filename` names files with RecBole's item_id_list column."""
    if not config["benchmark_filename"] or config["MODEL_TYPE"] != ModelType.SEQUENTIAL:
        return False
    columns = open_atomic(config, interaction_files(config)[0]).columns
    return config["ITEM_ID_FIELD"] + config["LIST_SUFFIX"] in columns
