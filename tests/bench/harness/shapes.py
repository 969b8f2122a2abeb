"""Large messages, in the shapes that are hardest on a reader of JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """A filling is `run` over and over, each with its number at `@` so that order can be checked.

    It goes at the `%s` of a tool's `result` or `arguments`.
    """

    title: str
    run: bytes
    result: bytes
    arguments: bytes = b""

    def filling(self, size: int) -> bytes:
        """As many runs as fit in `size`, and at least one."""
        runs = [self.run.replace(b"@", b"0")]
        size -= len(runs[0])
        while (size := size - len(run := self.run.replace(b"@", b"%d" % len(runs)))) >= 0:
            runs.append(run)
        return b"".join(runs)


def _text(title: str, piece: str) -> Shape:
    result = b'{"content":[{"type":"text","text":"%s"}]}'
    return Shape(title, b"@" + piece.encode() * 200, result, b'{"text":"%s"}')


_MEMBERS = b"".join(b'"@.%d":0,' % at for at in range(100))
_BLOCKS = b'{"content":[%s{"type":"text","text":"end"}]}'

STRING = _text("one string", "x" * 10)
ESCAPES = _text("escapes", r"\n\"\u00e9")
NON_ASCII = _text("non-ASCII", "\u00e9\u2028\u8a9e\U0001f600")
ITEMS = Shape(
    "tiny items",
    b"@," + b"0," * 1000,
    b'{"content":[],"structuredContent":{"items":[%s0]}}',
    b'{"items":[%s0]}',
)
MEMBERS = Shape(
    "tiny members", _MEMBERS, b'{"content":[],"structuredContent":{%s"end":0}}', b'{%s"end":0}'
)
# These are members of the result itself, among which a bridge looks for those that it knows.
FIELDS = Shape("unknown fields", _MEMBERS, b'{%s"content":[]}')
BLOCKS = Shape("tiny blocks", b'{"type":"text","text":"@"},' * 50, _BLOCKS)
LINKS = Shape("links", b'{"type":"resource_link","uri":"file:///@","name":"a"},' * 20, _BLOCKS)
RESOURCE = Shape(
    "a resource",
    STRING.run,
    b'{"content":[{"type":"resource","resource":{"text":"%s","uri":"file:///a"}}]}',
)
