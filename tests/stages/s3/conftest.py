import os

import pytest

from tests.support import s3
from tests.support.s3_mock import running_mock

TABLE = "CREATE TABLE t (id INTEGER, name TEXT)"


@pytest.fixture(scope="package", autouse=True)
def _no_cloud_or_proxy_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="package")
def seaweedfs(_no_cloud_or_proxy_settings):
    if s3.find_weed() is None:
        pytest.skip(s3.MISSING)
    with s3.running_seaweedfs() as server:
        yield server


@pytest.fixture
def bucket(seaweedfs):
    return seaweedfs.bucket()


@pytest.fixture
def mock():
    with running_mock() as server:
        yield server


@pytest.fixture
def staged(serve):
    """Start a service with these further tables in its config, and an empty table `t`."""

    async def start(*tables, **sections):
        service = await serve(more="\n".join(tables), **sections)
        await service.sql(TABLE)
        return service

    return start


@pytest.fixture
async def service(staged, bucket):
    """Its stage `inbox` is the test's `bucket`."""
    return await staged(bucket.stage())
