import pytest

from memsieve import Firewall


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def firewall():
    with Firewall() as firewall:
        yield firewall


@pytest.fixture
def operator():
    with Firewall(client="operator") as firewall:
        yield firewall
