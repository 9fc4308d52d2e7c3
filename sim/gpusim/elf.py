"""The smallest x86-64 shared object that carries a SONAME, and that the loader accepts."""

import functools
import struct

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_ENTRY = struct.Struct("<QQ")
_NULL_SYMBOL = bytes(24)
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SONAME = 5, 6, 10, 14
_ET_DYN, _EM_X86_64, _READ_WRITE = 3, 62, 6


@functools.cache
def shared_object(soname: str, glibc: str | None = None) -> bytes:
    strings = b"\0" + soname.encode() + b"\0" + (f".dynstr\0GLIBC_{glibc}\0".encode() if glibc else b"")
    dynamic_at = _HEADER.size + 3 * _SEGMENT.size
    symbols_at = dynamic_at + 5 * _ENTRY.size
    strings_at = symbols_at + len(_NULL_SYMBOL)
    size = strings_at + len(strings)
    entries = [(_DT_SONAME, 1), (_DT_STRTAB, strings_at), (_DT_STRSZ, len(strings))]
    entries += [(_DT_SYMTAB, symbols_at), (0, 0)]
    dynamic = b"".join(_ENTRY.pack(*entry) for entry in entries)
    identity = (b"\x7fELF\x02\x01\x01", _ET_DYN, _EM_X86_64, 1)
    section = _SECTION.pack(len(soname) + 2, 3, 0, 0, strings_at, len(strings), 0, 0, 1, 0) if glibc else b""
    sections_at, count = (size, 1) if glibc else (0, 0)
    return (
        _HEADER.pack(*identity, 0, _HEADER.size, sections_at, 0, _HEADER.size, _SEGMENT.size, 3, 64, count, 0)
        + _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, 4096)
        + _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, len(dynamic), len(dynamic), 8)
        + _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16)
        + dynamic
        + _NULL_SYMBOL
        + strings
        + section
    )
