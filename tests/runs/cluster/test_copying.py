import shutil

import pytest

from engine.model.errors import HeadraceError
from engine.store.postgres.copying import back_up, copy_to_postgres
from tests.support.flows import ran, tasks
from tests.support.service import ManualClock

LISTS = ("SHOW TASKS", "SHOW RUNS", "SHOW USERS", "SHOW AUDIT LOG", "SHOW HISTORY FOR TASK a")


@pytest.fixture
async def paused(serve):
    """A service on SQLite state with a user, some history and a run that is half done."""
    service = await serve(clock=ManualClock())
    await service.sql(
        tasks("a SCHEDULE = '1 hour'", "b AFTER a") + "CREATE USER u EMAIL = 'u@example.com'"
    )
    await service.sql("EXECUTE TASK a AWAIT; ALTER TASK b SET BREAKPOINT; EXECUTE TASK a AWAIT")
    return service


async def carries_on(service, before):
    assert [await service.sql(each) for each in LISTS] == before
    await service.sql(f"ALTER RUN '{await service.value('SHOW RUNS')}' CONTINUE AWAIT")
    assert await ran(service) == "a a b b"


async def test_a_state_moves_to_postgresql_whole(paused, state):
    file, state_id = paused.folder / "data" / "state.db", paused.env.store.id
    before = [await paused.sql(each) for each in LISTS]
    with pytest.raises(HeadraceError, match="already running"):
        await copy_to_postgres(file, state)
    await paused.stop()
    assert (await copy_to_postgres(file, state))["runs"] == 2
    with pytest.raises(HeadraceError, match="in use"):
        await copy_to_postgres(file, state)
    paused.configure(service=f'state = "{state}"')
    await carries_on(await paused.start(), before)
    assert paused.env.store.id == state_id


async def test_a_backup_of_a_running_service_can_be_restored(paused):
    data, backup = paused.folder / "data", paused.folder / "backup.db"
    before = [await paused.sql(each) for each in LISTS]
    back_up(data / "state.db", backup)
    with pytest.raises(HeadraceError, match="overwrites nothing"):
        back_up(data / "state.db", backup)
    await paused.stop()
    shutil.rmtree(data)
    data.mkdir()
    backup.rename(data / "state.db")
    await carries_on(await paused.start(), before)
