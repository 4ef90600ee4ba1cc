"""Adding a finalizer to an object in Kubernetes' binary encoding, and leaving every other byte of it alone.

The API server compares a claim's opaque configuration byte by byte and refuses any change to it. JSON cannot carry
those bytes there and back, since it loses their spacing and escapes.
"""

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\0"
_OBJECT, _METADATA, _FINALIZERS = 2, 1, 14
"""Field numbers: in the envelope, in the object, and in its metadata."""
_LENGTH_DELIMITED = 2


def with_finalizer(encoded: bytes, finalizer: str) -> bytes:
    """Return the encoded object with one more finalizer. Raises ValueError unless it is in Kubernetes' envelope.

    A field that is given again is merged with the first, so the finalizer need only be appended.
    """
    if not encoded.startswith(_MAGIC):
        raise ValueError("the reply is not in Kubernetes' protobuf")
    result, at = _MAGIC, len(_MAGIC)
    while at < len(encoded):
        tag, at = _read_varint(encoded, at)
        length, at = _read_varint(encoded, at)
        number, value, at = tag >> 3, encoded[at : at + length], at + length
        added = _field(_METADATA, _field(_FINALIZERS, finalizer.encode())) if number == _OBJECT else b""
        result += _field(number, value + added)
    return result


def _field(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(encoded: bytes, at: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(encoded[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise ValueError("the reply is cut short")
