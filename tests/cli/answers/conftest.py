import pytest

from .ads import long_form


@pytest.fixture
def why(cli, tmp_path):
    def ask(ads, *words):
        (tmp_path / "ads").write_text(long_form(ads))
        return cli.json("why", *(words or ["0.0"]), "--ads", tmp_path / "ads")

    return ask
