"""Repairs to RecBole's hyper-parameter search."""


def install() -> None:
    pass
