"""Writes a small Outlook .msg, as MS-CFB and MS-OXMSG lay it out."""

import struct

_END, _FREE, _SECTOR, _MINI = 0xFFFFFFFE, 0xFFFFFFFF, 512, 64


def part(properties, header=8, **inner):
    """A storage with these properties: texts, bytes and times in 100 ns since 1601."""
    streams, listed = dict(inner), bytes(header)
    for tag, value in properties.items():
        if isinstance(value, int):
            listed += struct.pack("<HHIQ", 0x40 if value > 2**32 else 3, tag, 6, value)
            continue
        kind, data = (0x1F, value.encode("utf-16-le")) if isinstance(value, str) else (0x102, value)
        listed += struct.pack("<HHIQ", kind, tag, 6, len(data))
        streams[f"__substg1.0_{tag:04X}{kind:04X}"] = data
    return {**streams, "__properties_version1.0": listed}


def compound_file(root):
    entries, mini, mini_table = [], bytearray(), []

    def add(name, value, kind, sibling=_FREE):
        index, child, start, size = len(entries), _FREE, _END, 0
        entries.append(None)
        if isinstance(value, dict):
            for key, each in value.items():
                child = add(key, each, 1 if isinstance(each, dict) else 2, child)
        elif value:
            start, size, count = len(mini_table), len(value), -(-len(value) // _MINI)
            mini_table.extend([*range(start + 1, start + count), _END])
            mini.extend(value.ljust(count * _MINI, b"\0"))
        if kind == 5:
            start, size = 1, len(mini)
        label = name.encode("utf-16-le")
        fields = label, len(label) + 2, kind, 1, _FREE, sibling, child, start, size
        entries[index] = struct.pack("<64sHBB3I36xIQ", *fields)
        return index

    add("Root Entry", root, 5)
    table, starts, body = [0xFFFFFFFD], [], b""
    for data in (bytes(mini), struct.pack(f"<{len(mini_table)}I", *mini_table), b"".join(entries)):
        start, count = len(table), -(-len(data) // _SECTOR)
        starts.append(start)
        table += [*range(start + 1, start + count), _END]
        body += data.ljust(count * _SECTOR, b"\0")
    sizes = 0, 1, starts[2], 0, 4096, starts[1], starts[2] - starts[1], _END, 0, 0
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, *sizes
    )
    sectors = struct.pack(f"<{len(table)}I", *table)
    return header.ljust(_SECTOR, b"\xff") + sectors.ljust(_SECTOR, b"\xff") + body
