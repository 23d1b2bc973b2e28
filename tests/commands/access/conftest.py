import httpx
import pytest

from tests.commands.access.people import Api
from tests.sinks.chat_services import WebhookReceiver


@pytest.fixture
def dialect():
    """Grants do not depend on the kind of warehouse."""
    return "sqlite"


@pytest.fixture
async def http():
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def api(service, http):
    return Api(service, http)


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver
