"""How values become Temporal payloads, and how those are sealed."""

import json
import os
from collections.abc import Sequence
from typing import Any, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from google.protobuf.message import DecodeError
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    EncodingPayloadConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)
from temporalio.exceptions import ApplicationError

_SEALED = b"binary/remit-aes-gcm"
_FORGED = "binary/remit-forged"
_NONCE = 12


class Sealer(PayloadCodec, WithSerializationContext):
    """Authenticated encryption, bound to the workflow so that no payload serves in another."""

    def __init__(self, cipher: AESGCM, workflow: bytes = b"") -> None:
        self._cipher, self._workflow = cipher, workflow

    def with_context(self, context: SerializationContext) -> Self:
        return type(self)(self._cipher, (getattr(context, "workflow_id", "") or "").encode())

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(payload) for payload in payloads]

    def _seal(self, payload: Payload) -> Payload:
        nonce = os.urandom(_NONCE)
        sealed = self._cipher.encrypt(nonce, payload.SerializeToString(), self._workflow)
        return Payload(metadata={"encoding": _SEALED}, data=nonce + sealed)

    def _open(self, payload: Payload) -> Payload:
        nonce, sealed = payload.data[:_NONCE], payload.data[_NONCE:]
        try:
            return Payload.FromString(self._cipher.decrypt(nonce, sealed, self._workflow))
        except (InvalidTag, ValueError, DecodeError):
            # To raise here would fail every task of the workflow that was sent this.
            return Payload(metadata={"encoding": _FORGED.encode()})


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        is_model = isinstance(value, BaseModel)
        text = value.model_dump_json(exclude_defaults=True) if is_model else json.dumps(value)
        return Payload(metadata={"encoding": b"json/plain"}, data=text.encode())

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if isinstance(type_hint, type) and issubclass(type_hint, BaseModel):
            return type_hint.model_validate_json(payload.data)
        return json.loads(payload.data)


class _Forged(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return _FORGED

    def to_payload(self, value: Any) -> None:
        return None

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        # The server writes a few payloads itself, as when it cancels an activity. None is read.
        if type_hint is None:
            return None
        raise ApplicationError("this payload was not sealed with remit's key", non_retryable=True)


class _Unopened(_Forged):
    """What someone with a key sent to someone without."""

    @property
    def encoding(self) -> str:
        return _SEALED.decode()


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), _Json(), _Forged(), _Unopened())


def data_converter(key: bytes | None) -> DataConverter:
    if key is None:
        return DataConverter(payload_converter_class=_Payloads)
    return DataConverter(
        _Payloads, Sealer(AESGCM(key)), DefaultFailureConverterWithEncodedAttributes
    )
