"""DuckDB, which reads Parquet, dates and the user's condition."""

import duckdb


def connect(*, files: bool = False) -> duckdb.DuckDBPyConnection:
    """A database that fetches no extension, writes nothing, and reads times without an offset as UTC.

    Without `files`, no query can open one.
    """
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_access": files,
            "threads": 2,
            "temp_directory": "",
        }
    )
    database.execute(
        "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false; "
        "SET lock_configuration = true"
    ).fetchall()
    return database


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"
