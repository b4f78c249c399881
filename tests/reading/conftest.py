import pytest

from fairbench.data.reading import EDITION, read_table
from fairbench.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    """Save some content and read it back. Other keywords are the reader's options."""

    def save_and_read(content, name="table.csv", *, expected=(), kinds=None, edition=EDITION, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), expected=expected, kinds=kinds, edition=edition)

    return save_and_read
