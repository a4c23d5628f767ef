import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text as UTF-8, or bytes as they are."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
