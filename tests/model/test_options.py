from engine.language.options.tasks import TASK_OPTIONS
from engine.model.options import Settings


def test_each_field_is_an_option_that_a_task_can_set():
    assert set(Settings.__annotations__) <= set(TASK_OPTIONS)


def test_a_field_has_its_default_until_it_is_set():
    assert (Settings({}).retries, Settings({"retries": 3}).retries) == (0, 3)
