from dataclasses import replace

from engine.language.options.tasks import TASK_OPTIONS
from engine.model.names import Name
from engine.model.options import Settings
from engine.model.tasks import TaskDef
from engine.store.queries.objects import adapter


def test_each_field_is_an_option_that_a_task_can_set():
    assert set(Settings.__annotations__) <= set(TASK_OPTIONS)


def test_a_field_has_its_default_until_it_is_set():
    assert (Settings({}).retries, Settings({"retries": 3}).retries) == (0, 3)


def test_reading_a_tasks_settings_leaves_what_is_stored_as_it_was():
    task = TaskDef(Name("t"), "SELECT 1", options={"retries": 2})
    stored = adapter(TaskDef).dump_json(task)
    assert task.settings.retries == 2
    assert adapter(TaskDef).dump_json(task) == stored
    assert replace(task, options={}).settings.retries == 0
