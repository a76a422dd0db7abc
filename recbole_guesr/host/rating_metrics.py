""""""


def install() -> None:
    pass
