"""The metadata that crosses from one format to another, as bytes."""

import struct
from dataclasses import dataclass, field

INCH = 0.0254
_IPTC_RESOURCE = 0x0404


@dataclass
class Metadata:
    exif: bytes = b""
    """A TIFF structure, without JPEG's "Exif" prefix."""
    icc: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    photoshop: bytes = b""
    """Photoshop's image resources, other than IPTC."""
    comment: bytes = b""
    dpi: tuple[float, float] | None = None
    cicp: tuple[int, int] | None = None
    """Colour primaries and transfer function by their H.273 codes, where they are not sRGB's."""
    orientation: int = 1
    plays: int = 0
    """How many times an animation runs; 0 is for ever."""
    other: list[str] = field(default_factory=list)
    """Names of what only the source's own format can hold."""

    def set_cicp(self, primaries: int, transfer: int) -> None:
        if primaries not in (1, 2) or transfer not in (2, 13):
            self.cicp = primaries, transfer

    def set_dpi(self, x: float, y: float) -> None:
        if 0.1 < x < 1e7 and 0.1 < y < 1e7:
            self.dpi = x, y

    def set_resources(self, block: bytes) -> None:
        """Split a block of Photoshop resources into IPTC and the rest."""
        rest, start = [], 0
        while block.startswith(b"8BIM", start) and start + 12 <= len(block):
            body = start + 6 + (block[start + 6] + 2 & ~1) + 4
            size = int.from_bytes(block[body - 4 : body])
            end = body + size + size % 2
            if body + size > len(block):
                break
            if int.from_bytes(block[start + 4 : start + 6]) == _IPTC_RESOURCE:
                self.iptc = block[body : body + size]
            else:
                rest.append(block[start:end].ljust(end - start, b"\0"))
            start = end
        self.photoshop = b"".join(rest)
        if block[start:].strip(b"\0"):
            self.other.append("damaged Photoshop resources")

    def resources(self) -> bytes:
        """IPTC and the other Photoshop resources as one block."""
        if not self.iptc:
            return self.photoshop
        header = struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(self.iptc))
        return header + self.iptc + bytes(len(self.iptc) % 2) + self.photoshop
