import pytest

from recbole_guesr.files import atomic_writer, write_text


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    def fail_midway():
        with atomic_writer(tmp_path / "result") as file:
            file.write(b"half")
            raise OSError("disk full")

    write_text(tmp_path / "result", "whole")
    with pytest.raises(OSError, match="disk full"):
        fail_midway()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "whole"}
