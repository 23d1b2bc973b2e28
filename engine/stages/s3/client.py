"""Requests to S3-compatible storage, through obstore. Every call blocks."""

import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import InitVar, dataclass
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from obstore import open_writer, sign
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from engine.model.errors import HeadraceError
from engine.model.stages import BucketDef
from engine.model.time import SECOND, to_instant
from engine.model.words import shown
from watchers.objects import Stored

if TYPE_CHECKING:
    from obstore import ObjectMeta, WritableFile

_PAGE = 1_000
_MAX_KEY = 1_024
_QUICK_RETRIES = 3
#: A load repeats a request for this many times the stage's `timeout`.
_PATIENCE = 6
_SIGNED_FOR = timedelta(minutes=15)
_GONE_OR_REPLACED = (404, 409, 412)
#: A bucket's policy may forbid signed URLs, and a service may lack conditional deletes.
_NOT_TAKEN = (403, 501)
#: An upload has at most 10,000 parts, so this allows an object of 78 GiB.
_PART = 8 << 20
_PARTS_AT_ONCE = 2
_T = TypeVar("_T")
# obstore starts from the AWS_ variables, and cannot be told not to. So each that would change a
# request is given a value here or in `_store`.
_PINNED = {
    "conditional_put": "etag",
    "copy_if_not_exists": "multipart",
    "disable_bulk_delete": True,  # not every service has it
    "disable_tagging": True,
    "request_payer": False,
    "s3_express": False,
    "unsigned_payload": False,
}
# These have no value that means "none". In a write they would override the bucket's encryption.
_PINNED_FOR_READS = {
    "checksum_algorithm": "SHA256",
    "server_side_encryption": "AES256",
    "sse_bucket_key_enabled": False,
}
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>((?:KMS\.)?[A-Z][a-z][A-Za-z]{1,60})</Code>")
_REGION = re.compile(r"<Region>([a-z]{2}(?:-[a-z]+)+-\d)</Region>")
_BAD_NAME = re.compile(r'Path "(.*?)"(?: contained empty|: Encountered illegal)', re.DOTALL)
_ELSEWHERE = "the bucket is in another region. Check region and endpoint."
_EXPIRED = "session_token has expired, or is not valid."
_CODES = {
    "AuthorizationHeaderMalformed": _ELSEWHERE,
    "ExpiredToken": _EXPIRED,
    "IllegalLocationConstraintException": _ELSEWHERE,
    "InvalidAccessKeyId": "the server does not know this access_key_id.",
    "InvalidObjectState": "the object is archived. Restore it first.",
    "InvalidToken": _EXPIRED,
    "NoSuchBucket": "there is no such bucket.",
    "PermanentRedirect": _ELSEWHERE,
    "RequestTimeTooSkewed": "this machine's clock is too far from the server's.",
    "SecondLevelDomainForbidden": "this service needs virtual_hosted = true.",
    "SignatureDoesNotMatch": "the signature was refused. Check secret_access_key.",
}
#: For a request that got no proper reply: what the library says, and what we do.
_TROUBLES = {
    "redirect without location": _ELSEWHERE,
    "connectionrefused": "the endpoint refused the connection.",
    "dns error": "the endpoint's host name is not known.",
    "causedasendentity": (
        "the endpoint's certificate is an authority's own. Have the authority issue one for it, "
        "or make it with basicConstraints=CA:FALSE."
    ),
    "invalidcertificate": "the endpoint's certificate is not trusted. Check its name, and ca_file.",
    "invalidcontenttype": "the endpoint does not speak TLS. It may need http://.",
    "timedout": "the endpoint did not answer in time.",
    "invalid list response": "the endpoint's answer is not that of S3. Check its port.",
}
_TRANSIENT_TROUBLES = (None, "connectionrefused", "dns error", "timedout")
_TRANSIENT_STATUSES = ("408", "429", "500", "502", "503", "504")
_TRANSIENT_CODES = ("RequestTimeout", "KMS.ThrottlingException", "KMS.KMSInternalException")
#: Refusals of one object: its permissions, its storage class, or the key that encrypts it.
_ABOUT_OBJECT = re.compile(r"403 (AccessDenied|InvalidObjectState)?|400 InvalidRequest|4.. KMS\..*")


class Client:
    """One bucket's requests, by unescaped s3:// URLs.

    With `stop`, it retries through throttling and outages until that is set. The library could
    retry as long, but could not be interrupted, and would also wait for a mistyped endpoint.
    """

    def __init__(self, definition: BucketDef, stop: threading.Event | None = None) -> None:
        self._definition = definition
        self._stop = stop
        self._has_answered = False
        self._root = f"s3://{definition.bucket}/"
        with self._asking():
            self._store = _store(definition)

    def walk(self, folder: str) -> Iterator[Stored]:
        """Yield all that is below a folder, a page at a time."""
        pages: Iterator[Sequence[ObjectMeta]] | None = None
        last: str | None = None

        def next_page() -> "Sequence[ObjectMeta]":
            nonlocal pages
            # A listing ends at its first error, so a repeat starts another after the last key.
            listing, pages = pages, None
            if listing is None:
                listing = self._store.list(self._key(folder) or None, offset=last, chunk_size=_PAGE)
            page, pages = next(listing, ()), listing
            return page

        while page := self._ask(next_page):
            last = page[-1]["path"]
            yield from (each for each in map(self._stored, page) if each.url.startswith(folder))

    def children(self, folder: str) -> tuple[list[Stored], list[str]]:
        """Return the objects and the folders that are straight in a folder."""
        found = self._ask(lambda: self._store.list_with_delimiter(self._key(folder) or None))
        objects = [each for each in map(self._stored, found["objects"]) if folder in each.url]
        return objects, [f"{self._root}{key}/" for key in found["common_prefixes"]]

    def has_any(self, folder: str) -> bool:
        return next(self.walk(folder), None) is not None

    def look(self, url: str) -> Stored | None:
        def head() -> Stored | None:
            try:
                return self._stored(self._store.head(self._key(url)))
            except FileNotFoundError:
                return None

        return self._ask(head)

    def find(self, folder: str, urls: Sequence[str]) -> list[Stored]:
        """Return those of a folder's objects that exist."""
        try:
            if found := [stored for url in urls if (stored := self.look(url))]:
                return found
        except StorageError as error:
            if error.is_about_object:
                self.has_any(folder)
            raise
        self.has_any(folder)  # a look-up's reply has no text, so it hides a wrong bucket or key
        return []

    def read(self, stored: Stored, start: int, end: int) -> bytes | None:
        """Return a range of an object, or None if it has gone or been replaced."""
        options: Any = {"if_match": f'"{stored.etag}"'} if stored.etag else {}
        if (start, end) != (0, stored.size):
            options["range"] = (start, end)

        def get() -> bytes | None:
            try:
                reply = self._store.get(self._key(stored.url), options=options)
            except (FileNotFoundError, PreconditionError):
                return None
            if self._stored(reply.meta).content != stored.content:  # some ignore If-Match
                return None
            return bytes(reply.bytes())

        return self._ask(get)

    def delete(self, stored: Stored) -> None:
        """Delete an object, unless it has been replaced."""
        if not (stored.etag and self._ask(lambda: self._delete_if_unchanged(stored))):
            self._ask(lambda: self._store.delete(self._key(stored.url)))

    def upload(self, url: str) -> "Upload":
        with self._asking():
            store = _store(self._definition, writes=True)
            file = open_writer(
                store, self._key(url), buffer_size=_PART, max_concurrency=_PARTS_AT_ONCE
            )
        return Upload(file, self._asking)

    def copy(self, source: str, target: str, *, overwrite: bool) -> bool:
        """Return False if the target exists, and may not be overwritten."""

        def copy() -> bool:
            store = _store(self._definition, writes=True)
            try:
                store.copy(self._key(source), self._key(target), overwrite=overwrite)
            except AlreadyExistsError:
                return False
            return True

        return self._ask(copy)

    def _delete_if_unchanged(self, stored: Stored) -> bool:
        """Return False if the service takes no such request.

        obstore cannot send If-Match with a DELETE, so it only signs the URL.
        """
        bucket = self._definition
        url = sign(self._store, "DELETE", self._key(stored.url), _SIGNED_FOR)
        if not (bucket.access_key_id or bucket.cloud_credentials):
            url = url.partition("?")[0]
        try:
            reply = _http(bucket).delete(url, headers={"If-Match": f'"{stored.etag}"'})
        except httpx.TransportError as error:
            raise OSError("timedout" if isinstance(error, httpx.TimeoutException) else "") from None
        if reply.is_success or reply.status_code in _GONE_OR_REPLACED:
            return True
        if reply.status_code in _NOT_TAKEN or "<Code>NotImplemented<" in reply.text:
            return False
        raise OSError(f"status code: {reply.status_code} {reply.text}")

    def _key(self, url: str) -> str:
        if len(key := url.removeprefix(self._root)) > _MAX_KEY:  # the library would panic
            raise StorageError(self._definition, f"a key has at most {_MAX_KEY:,} bytes.")
        return key

    def _stored(self, meta: "ObjectMeta") -> Stored:
        etag = (meta["e_tag"] or "").strip('"')
        modified = to_instant(meta["last_modified"].replace(microsecond=0))
        return Stored(self._root + meta["path"], meta["size"], etag, modified)

    def _ask(self, request: Callable[[], _T]) -> _T:
        timeout = self._definition.timeout / SECOND
        deadline, pause = time.monotonic() + _PATIENCE * timeout, timeout / 100
        while True:
            try:
                with self._asking():
                    answer = request()
            except StorageError as error:
                self._has_answered |= error.is_reply
                goes_on = error.is_transient and self._has_answered and time.monotonic() < deadline
                if not goes_on or not self._stop or self._stop.wait(pause):
                    raise
                pause = min(2 * pause, timeout / 2)
            else:
                self._has_answered = True
                return answer

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
            return
        except (BaseError, OSError, ValueError) as error:
            failure = explain(str(error), self._definition)
        raise failure  # out here, so that the library's own words are not its context


@dataclass(frozen=True, slots=True)
class Upload:
    """An object that is sent a part at a time. It exists once it is closed."""

    _file: "WritableFile"
    _asking: Callable[[], AbstractContextManager[None]]

    def write(self, data: bytes) -> None:
        with self._asking():
            self._file.write(data)

    def close(self) -> None:
        with self._asking():
            self._file.close()


@lru_cache(maxsize=64)
def _http(bucket: BucketDef) -> httpx.Client:
    trust = ssl.create_default_context()
    if bucket.certificates:
        trust.load_verify_locations(cadata=bucket.certificates)
    return httpx.Client(verify=trust, timeout=bucket.timeout / SECOND)


@lru_cache(maxsize=64)
def _store(bucket: BucketDef, *, writes: bool = False) -> S3Store:
    """Loads and listings share a store, and so its connections."""
    patience = timedelta(microseconds=bucket.timeout)
    client: Any = {
        "allow_http": bucket.endpoint.startswith("http:"),
        "connect_timeout": min(patience, timedelta(seconds=5)),
        "read_timeout": patience,
        "timeout": 20 * patience,
        **({"root_certificate": bucket.certificates} if bucket.certificates else {}),
    }
    config: Any = {
        **_PINNED,
        **({} if writes else _PINNED_FOR_READS),
        "aws_endpoint_url_s3": bucket.endpoint,
        "region": bucket.region,
        "skip_signature": not (bucket.access_key_id or bucket.cloud_credentials),
        "virtual_hosted_style_request": bucket.virtual_hosted,
    }
    keys: Any = {
        "access_key_id": bucket.access_key_id,
        "secret_access_key": bucket.secret_access_key,
        "token": bucket.session_token or None,
        "expires_at": None,
    }
    return S3Store(
        bucket.bucket,
        config=config,
        client_options=client,
        # Longer than one silence, or a request that stalls would never be repeated.
        retry_config={"max_retries": _QUICK_RETRIES, "retry_timeout": 1.5 * patience},
        # A provider, even of blank keys, takes the place of the whole of the cloud's own lookup.
        credential_provider=None if bucket.cloud_credentials else lambda: keys,
    )


@dataclass(eq=False)
class StorageError(HeadraceError):
    """A request to a stage's bucket failed."""

    bucket: InitVar[BucketDef]
    reason: str
    #: Whether it concerns one object, so that a request for another may well succeed.
    is_about_object: bool = False
    #: Whether the same request may succeed later.
    is_transient: bool = False
    #: Whether the server itself said so.
    is_reply: bool = False

    def __post_init__(self, bucket: BucketDef) -> None:
        super().__init__(f'stage "{bucket.stage}" ({bucket.url}): {self.reason}')


def explain(said: str, bucket: BucketDef) -> StorageError:
    """Reword the library's message: it has the endpoint and a reply that may repeat the keys."""
    if status := _STATUS.search(said):
        code = found[1] if (found := _CODE.search(said)) else ""
        is_transient = status[1] in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES
        is_about_object = not is_transient and bool(_ABOUT_OBJECT.fullmatch(f"{status[1]} {code}"))
        reason = _refusal(status[1], code, said, bucket)
        return StorageError(bucket, reason, is_about_object, is_transient, is_reply=True)
    if name := _BAD_NAME.search(said):
        return StorageError(
            bucket,
            f'the key {shown(name[1])!r} cannot be used: it holds "//", a part that is "." or '
            '"..", or a control character. Rename that object, or keep it outside the prefix.',
        )
    trouble = next((theirs for theirs in _TROUBLES if theirs in said.lower()), None)
    reason = _TROUBLES[trouble] if trouble else "the request failed before a whole answer came."
    return StorageError(bucket, reason, is_transient=trouble in _TRANSIENT_TROUBLES)


def _refusal(status: str, code: str, said: str, bucket: BucketDef) -> str:
    if (region := _REGION.search(said)) and region[1] != bucket.region:
        return f'the bucket is in another region. Set region = "{region[1]}".'
    if code in _CODES:
        return _CODES[code]
    if code.startswith("KMS."):
        return f"the key that encrypts the object cannot be used: {code}."
    if status not in ("401", "403"):
        return f"the server answered {status} {code}".rstrip() + "."
    if bucket.access_key_id or bucket.cloud_credentials:
        return "access was denied. Check what the keys may do."
    return (
        "access was denied, and the stage has no keys. "
        "Give it access_key_id and secret_access_key, or cloud_credentials = true."
    )
