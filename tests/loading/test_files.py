import pytest

from engine.model.errors import HeadraceError
from engine.stages.folder import Folder


@pytest.mark.parametrize("last_seen", ["north", "a.csv"])
def test_a_folder_that_goes_while_it_is_listed_does_not_seem_empty(tmp_path, last_seen):
    inbox = tmp_path / "inbox"
    (inbox / "north").mkdir(parents=True)
    (inbox / "north" / "a.csv").write_text("1")

    def take_away(path):
        if path.name == last_seen:
            inbox.rename(tmp_path / "away")
        return False

    with pytest.raises(HeadraceError, match="inbox, does not exist"):
        Folder(inbox, tmp_path, is_private=take_away).list()
