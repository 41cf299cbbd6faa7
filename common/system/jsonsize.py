"""Measures JSON without a Python step for each value, so that limits on it cost ordinary input little."""

MAX_VALUES = 500_000
"""In one piece of text. Decoded, a value takes up to a hundred times the bytes that it has there."""


def count_values(json: bytes) -> int:
    """By the commas and opening brackets outside strings, without decoding. Inexact past `MAX_VALUES`."""
    plain = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its name have at most four quotes.
    if plain.count(b'"') > 4 * MAX_VALUES:
        return MAX_VALUES + 1
    bare = b"".join(plain.split(b'"')[::2])
    return bare.count(b",") + bare.count(b"[") + bare.count(b"{")
