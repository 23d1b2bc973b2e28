"""Say why a request to S3 failed, in words of our own.

The library's message holds the endpoint and the whole reply, which may repeat the request's keys.
"""

import re
from dataclasses import InitVar, dataclass

from engine.model.errors import HeadraceError
from engine.model.stages import BucketDef
from engine.model.words import shown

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
