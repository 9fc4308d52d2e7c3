"""Protobuf's wire format, for messages that hold only text, messages and small numbers."""


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field(number: int, value: bytes | str | int) -> bytes:
    """Encodes one field. A message is the concatenation of its fields."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while message[at] & 0x80:
        number |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return number | message[at] << shift, at + 1


def values(message: bytes, number: int) -> list[bytes]:
    """Every occurrence of the field. A number comes as its decimal digits."""
    found, at = [], 0
    while at < len(message):
        key, at = _read_varint(message, at)
        amount, at = _read_varint(message, at)
        value, at = (message[at : at + amount], at + amount) if key & 7 == 2 else (b"%d" % amount, at)
        if key >> 3 == number:
            found.append(value)
    return found


def texts(message: bytes, number: int) -> list[str]:
    return [value.decode() for value in values(message, number)]
