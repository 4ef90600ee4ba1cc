"""One message's body: JSON that opens with the hash of all its other bytes.

The hash and `format` are laid out alike in every version, so that damage is told from a newer format.
"""

import hashlib

import msgspec

from .log import DamagedLog, Message, UnknownFormat
from .time import Millis

FORMAT = 1

_OPENING = b'{"hash":"%s",'
_OPENING_BYTES = len(_OPENING % (b"0" * 64))


class _Versioned(msgspec.Struct):
    format: int


class Frame(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    format: int
    position: int
    previous: str
    """The hash of the message before."""
    kind: str
    at: Millis
    part: int = 0
    """How many messages of the same entry come before this one."""
    more: bool = False
    """The entry goes on in the next message."""
    data: msgspec.Raw = msgspec.Raw()
    """A batch of events."""
    text: str = ""
    """In place of `data`: a piece of a batch too large for a message. The last piece ends in a newline."""


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Frame).decode
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def digest_of(message: Message) -> str:
    """The hash that the message should open with, whether it does or not."""
    return hashlib.sha256(memoryview(message.body)[_OPENING_BYTES:]).hexdigest()


def seal(frame: Frame) -> tuple[Message, str]:
    """The frame as a message, and its hash."""
    rest = memoryview(_encode(frame))[1:]
    digest = hashlib.sha256(rest).hexdigest()
    return Message(frame.position, frame.kind, _OPENING % digest.encode() + rest), digest


def unseal(message: Message) -> tuple[Frame, str]:
    """The message's frame and hash, after every check that needs no other message."""
    digest = digest_of(message)
    if not message.body.startswith(_OPENING % digest.encode()):
        raise DamagedLog(message.position, "the message does not match its hash")
    try:
        frame = _decode(message.body)
    except UNREADABLE as error:
        raise _why_unreadable(message, error) from None
    if frame.format != FORMAT:
        raise _unknown_format(message, frame.format)
    if frame.position != message.position:
        raise DamagedLog(message.position, f"the message was written for position {frame.position}")
    if frame.kind != message.kind:
        raise DamagedLog(message.position, f"a {frame.kind!r} message is filed under {message.kind!r}")
    return frame, digest


def _why_unreadable(message: Message, error: Exception) -> DamagedLog:
    try:
        version = msgspec.json.decode(message.body, type=_Versioned).format
    except UNREADABLE:
        version = FORMAT
    if version != FORMAT:
        return _unknown_format(message, version)
    return DamagedLog(message.position, f"the message cannot be read: {error}")


def _unknown_format(message: Message, version: int) -> UnknownFormat:
    return UnknownFormat(message.position, f"log format {version} is unknown; this Tephra reads format {FORMAT}")
