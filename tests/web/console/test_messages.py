"""What the engine really says, as a Chinese reader gets it."""

import threading
import time
from functools import cache

import pytest

from engine.model.errors import HeadraceError
from engine.web.console import language
from tests.sinks.chat_services import WebhookReceiver
from tests.support.service import ManualClock, eventually
from tests.support.skipping import COPY, with_a_bad_file

SLOW = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def chinese(text, *context):
    return language.phrasebook().translate(text, *context)


@pytest.fixture
async def reader(admin):
    admin.client.headers["Accept-Language"] = "zh-CN"
    return admin


async def said_of(service, run_id):
    rows = await service.sql(f"DESC RUN '{run_id}'")
    return {row["task"]: chinese(row["message"] or "") for row in rows}


async def explained(reader, name):
    page = await reader.get("/task-explanation", name=name)
    return [each["text"].strip() for each in page.find(**{"class": "message"})]


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mysql"])
async def test_a_databases_error_stays_as_it_came_inside_chinese(service, reader):
    await service.sql(
        """CREATE TASK a AS SELECT * FROM nowhere; CREATE TASK b AFTER a AS SELECT 1;
        CREATE TASK outside AS EXECUTE FLOW a"""
    )
    outer = await service.run("outside")
    [inner] = await service.runs("a")
    error = await service.value(f"DESC RUN '{inner['run_id']}'", "message")
    assert "nowhere" in error
    assert await said_of(service, inner["run_id"]) == {"a": error, "b": "上游任务“a”失败"}
    assert chinese(outer["message"]) == (
        f"任务“outside”失败：任务流“a”失败（运行 {inner['run_id']}）：任务“a”失败：{error}"
    )
    assert " ".join(error.split()) in (await reader.get(f"/runs/{inner['run_id']}")).text()
    assert f"任务“a”失败：{error.splitlines()[0]}" in (await reader.get("/")).text()


async def test_the_catalogues_are_read_in_a_thread_and_only_for_chinese(monkeypatch):
    threads = []
    monkeypatch.setattr(
        language, "read_catalogue", lambda path: threads.append(threading.current_thread()) or []
    )
    for name in ("chinese", "phrasebook"):
        monkeypatch.setattr(language, name, cache(getattr(language, name).__wrapped__))
    language.current.set("en")
    await language.load()
    assert threads == []
    language.current.set("zh")
    await language.load()
    assert (language._("Save"), language.translate("It is empty.")) == ("Save", "It is empty.")
    assert len(threads) > 1
    assert threading.current_thread() not in threads


async def test_english_pages_and_statements_stay_in_english(service, browse, reader):
    await service.sql("CREATE TASK a AS SELECT 1")
    assert "当前没有阻碍它运行的因素。" in await explained(reader, "a")
    assert "Nothing holds it back." in await explained(await browse(service), "a")
    assert "Nothing holds it back." in await service.column("EXPLAIN TASK a", "explanation")


async def test_why_a_task_did_not_run_or_did_not_finish(service):
    await service.sql(
        f"""CREATE TASK a AS SELECT 1;
        CREATE TASK closed AFTER a WHEN 1 = 0 AS SELECT 1; CREATE TASK c AFTER closed AS SELECT 1;
        CREATE TASK off AFTER a AS SELECT 1; ALTER TASK off SUSPEND;
        CREATE TASK slow USER_TASK_TIMEOUT_MS = 20 AFTER a AS {SLOW}"""
    )
    run_id = (await service.run("a"))["run_id"]
    assert await said_of(service, run_id) == {
        "a": "",
        "closed": "其 WHEN 条件为 FALSE",
        "c": "上游任务“closed”被跳过",
        "off": "此任务已停用",
        "slow": "运行超过 20 毫秒，已超时（USER_TASK_TIMEOUT_MS = 20）。",
    }
    forced = await service.value(
        f"ALTER RUN '{run_id}' FORCE SUCCESS slow COMMENT = 'It is empty.'"
    )
    await service.sql(f"WAIT '{forced}'")
    assert (await said_of(service, forced))["slow"] == "已由 admin 强制置为成功：It is empty."


async def test_an_interrupted_task_has_an_unknown_outcome(service):
    await service.sql(f"""CREATE TABLE begun (n INTEGER);
        CREATE TASK a AUTOCOMMIT = TRUE AS BEGIN INSERT INTO begun VALUES (1); {SLOW}; END;
        EXECUTE TASK a""")
    await eventually(lambda: service.sql("SELECT * FROM begun"))
    await service.restart()
    [run] = await service.runs("a")
    assert chinese(run["message"]) == (
        "任务“a”失败：结果未知：任务运行期间服务停止，且由于设置了 AUTOCOMMIT = TRUE，"
        "没有提交回执。请先检查数据仓库，再使用 RETRY LAST 或 FORCE SUCCESS。"
    )


async def test_missed_ticks(serve):
    service = await serve(clock=(clock := ManualClock()))
    await service.sql("CREATE TASK a SCHEDULE = '1 minute' CATCHUP = NONE AS SELECT 1")
    await service.stop()
    clock.advance("330s")
    await service.start()
    said = chinese((await service.runs("a"))[0]["message"])
    assert said.startswith("错过了从 2027-03-01T12:01:00+00:00 到 ")
    assert said.endswith("次定时触发，且 CATCHUP 为 NONE")


async def test_a_load_reports_and_warns(service, reader):
    await with_a_bad_file(service)
    await service.sql(f"CREATE TASK load AS {COPY}")
    run_id = (await service.run("load"))["run_id"]
    assert await said_of(service, run_id) == {"load": "已从 1 个文件导入 1 行；1 个文件失败。"}
    assert (
        'bad.csv 第 3 行：列“id”："oops" 不是整数。'
        "如果它表示空值，请把它列入 NULL_IF。该文件未导入。"
    ) in (await reader.get(f"/runs/{run_id}")).text("warnings")


async def test_a_load_that_fails_says_where(service):
    await with_a_bad_file(service)
    await service.sql("CREATE TASK load AS COPY INTO ids FROM @inbox")
    said = chinese((await service.run("load"))["message"])
    assert said.startswith("任务“load”失败：bad.csv 第 3 行：")
    assert said.endswith("NULL_IF。未导入任何数据。")


async def test_explain_follows_a_flow_from_idle_to_paused_to_cancelled(serve, browse):
    service = await serve(clock=ManualClock())
    reader = await browse(service)
    reader.client.headers["Accept-Language"] = "zh"
    await service.sql(
        """CREATE TASK a SCHEDULE = '1 day' AS SELECT 1;
        CREATE TASK b AFTER a WHEN 1 = 0 AS SELECT 1; CREATE TASK c AFTER a AS SELECT 1;
        ALTER TASK a SUSPEND; ALTER TASK b SET BREAKPOINT"""
    )
    assert await explained(reader, "a") == [
        "“a”是根任务，其任务流共有 3 个任务。",
        "它的下游任务有“b”、“c”。",
        "所属任务流的调度为 '1 day'。当前已停用。",
        "此任务已停用，任务流不会被触发。如需恢复：ALTER TASK a RESUME",
    ]
    await service.sql("ALTER TASK a RESUME")
    run_id = await service.value("EXECUTE TASK a AWAIT")
    days = "、".join(f"2027-03-0{day}T00:00:00+00:00" for day in (2, 3, 4))
    assert await explained(reader, "b") == [
        "“b”属于任务流“a”，在“a”之后运行。",
        f"所属任务流的调度为 '1 day'。接下来的执行时间：{days}。",
        "此任务设有断点，每次运行都会在此暂停。",
        f"运行 {run_id} 已暂停。如需继续：ALTER RUN '{run_id}' CONTINUE",
        "现在运行会被跳过，因为其 WHEN 条件为 FALSE：1 = 0",
    ]
    await service.sql(f"ALTER RUN '{run_id}' CANCEL")
    await service.runs("a")
    assert "2027-03-01T12:00:00+00:00 已取消：已由 admin 取消" in await explained(reader, "b")


async def test_the_event_log_and_a_broken_watcher(service, reader):
    (inbox := service.folder / "inbox").mkdir()
    await service.sql(
        """CREATE EVENT e ON FOLDER 'inbox' SETTLE = '10ms'; CREATE EVENT gone ON FOLDER 'gone';
        CREATE TASK a EVENT = e AS SELECT 1"""
    )
    (inbox / "added it.csv").write_text("id\n")
    await service.runs("a")
    [row] = await service.sql("SHOW EVENT HISTORY FOR EVENT e")
    assert chinese(row["summary"], "happening") == "新增 added it.csv"
    assert chinese(row["message"], "outcomes") == "a：成功"
    assert "新增 added it.csv a：成功" in (await reader.get("/events/log")).text()
    broken = f"文件夹 {service.folder / 'gone'} 不存在。创建或挂载后即可继续监听。"
    assert broken in (await reader.get("/events")).text()


async def test_a_stale_stream(service, reader):
    await service.sql("CREATE TABLE t (n INTEGER); CREATE STREAM s ON TABLE t; DROP TABLE t")
    assert "其表已不存在" in (await reader.get("/streams")).text()


async def test_a_sinks_hint_is_chinese_and_its_providers_answer_is_not(serve):
    with WebhookReceiver(time.time) as hook:
        hook.outage = (410, "It is empty.")
        service = await serve(more=hook.toml("ops"))
        with pytest.raises(HeadraceError) as refusal:
            await service.sql("TEST SINK ops")
    answer = refusal.value.message.splitlines()[1]
    assert "It is empty." in answer
    assert chinese(refusal.value.message).splitlines() == [
        "通知渠道“ops”测试失败。",
        answer,
        "接收方表示此地址已永久失效。请修改 url。",
    ]


REFUSALS = {
    "EXECUTE TASK ordrs": "任务“ordrs”不存在。是否想输入“orders”？",
    "CREATE TASK orders AS SELECT 1": (
        "任务“orders”已存在。请使用 CREATE OR REPLACE 或 IF NOT EXISTS。"
    ),
    "ALTER TASK orders ADD AFTER report": "任务“orders”会形成循环：",
    "CREATE TASK x AFTER ordrs AS SELECT 1": (
        "任务“x”的上游任务是“ordrs”，但该任务不存在。是否想输入“orders”？"
    ),
    "CREATE TASK x AFTER orders, other AS SELECT 1": (
        "任务“x”会同时位于两个根任务“orders”和“other”的下游"
    ),
    "ALTER TASK report SET SCHEDULE = '1 day'": (
        "只有任务流的根任务才能设置 SCHEDULE，而此任务有上游任务。"
    ),
    "ALTER TASK orders SET RETRYS = 1": "“RETRYS”不是此处可用的选项。是否想输入“RETRIES”？",
    "ALTER TASK orders SET RETRIES = -1": "RETRIES：应为 0 到 ",
    "ALTER TASK orders SET DEADLINE = 'soon'": "DEADLINE：“soon”不是有效的时长。",
    "ALTER TASK orders SET SCHEDULE = 'USING CRON 61 * * * * UTC'": (
        "“61”不是有效的分钟。请使用 0-59，可搭配 * , - 和 /。"
    ),
    "ALTER TASK orders SET SCHEDULE = 'USING CRON 0 0 * * FRY UTC'": (
        "请使用 0-7 或 SUN-SAT，可搭配"
    ),
    "ALTER TASK orders SET TIMEZONE = 'Asia/Shanghi'": (
        "“Asia/Shanghi”不是有效的时区。是否想输入“Asia/Shanghai”？"
    ),
    "ALTER TASK orders SET WAREHOUSE = w9": "配置文件中没有数据仓库“w9”。",
    "CREATE EVENT e ON FOLDER 'in' WINDOWS = ('08:00-08:00')": "时段的开始与结束时间相同。",
    "EXECUTE TASK orders RETRY LAST": "“orders”没有可续跑的运行。",
    "EXECUTE TASK orders BACKFILL FROM '2027-01-01' TO '2027-01-02'": "“orders”没有设置 SCHEDULE",
    "ALTER RUN 'nothing' CANCEL": "运行 nothing 不存在。可用 SHOW RUNS 查看 ID。",
    "CREATE TASK": "此处应为任务名称，但语句已经结束。",
    "DROP TASK orders，other": "请改用半角（ASCII）符号。",
}


async def test_common_refusals(service):
    await service.sql(
        """CREATE TASK orders AS SELECT 1; CREATE TASK report AFTER orders AS SELECT 1;
        CREATE TASK other AS SELECT 1; CREATE USER olga"""
    )
    said = {}
    for statement, expected in REFUSALS.items():
        with pytest.raises(HeadraceError) as refusal:
            await service.sql(statement)
        if expected not in chinese(refusal.value.message):
            said[statement] = chinese(refusal.value.message)
    assert said == {}
    with pytest.raises(HeadraceError) as refusal:
        await service.sql("EXECUTE TASK orders", user="olga")
    assert chinese(refusal.value.message) == "用户“olga”缺少任务“orders”的 OPERATE 权限。"


async def test_the_results_of_common_statements(service):
    results = await service.results(
        """CREATE TASK a AS SELECT 1; CREATE OR REPLACE TASK a AS SELECT 2;
        ALTER TASK a SET RETRIES = 1; ALTER TASK a SUSPEND; DROP TASK a; DROP TASK IF EXISTS a"""
    )
    assert [chinese(result.message) for result in results] == [
        *("已创建任务“a”。", "已替换任务“a”。", "已修改任务“a”。", "任务“a”已停用。"),
        *("已删除任务“a”。", "任务“a”不存在，未执行任何操作。"),
    ]


def test_a_raised_exception_that_begins_like_one_of_ours_stays_as_it_came():
    raised = "cancelled by admin\nCONTEXT: PL/pgSQL function inline_code_block line 1 at RAISE"
    assert chinese(raised) == raised


async def test_a_statement_refused_in_a_body_is_named_alone(reader):
    page = await reader.edit("/edit/task", name="t", body="SHOW TASKS")
    assert "任务“t”：任务体中不能使用 SHOW TASKS" in page.text()
