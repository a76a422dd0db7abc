"""Repairs to single stock models."""


def install() -> None:
    pass
