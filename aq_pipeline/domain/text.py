"""Bytes to text."""

from charset_normalizer import from_bytes

from aq_pipeline.domain.errors import UserError

_ENCODINGS = ["utf_8", "gb18030", "utf_16", "cp1252"]


def decode(content: bytes) -> str:
    # A column of one rare place name looks like noise to the library's scoring, which then prefers
    # a wrong encoding. With almost no sample to score, strict decoding in this order decides.
    match = from_bytes(content, steps=1, chunk_size=8, threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise UserError("it is not text, Excel, Parquet, zip or gzip")
    return str(match)


def names_in(listed: str) -> list[str]:
    """From a list as people type it."""
    return list(dict.fromkeys(listed.lower().replace("，", ",").replace(",", " ").split()))
