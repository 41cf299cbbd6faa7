"""Ads to generate."""

from hypothesis import strategies as st

# Every format's own punctuation, and letters of one to four bytes.
strings = st.text("ab 0\"'\\/[]{}<>&;,=#*-%$\té€漢😀", max_size=12)
names = st.builds("{}{}".format, st.sampled_from(["x", "X_", "Custom"]), st.integers(0, 30))
numbers = st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(-(10**6), 10**6).map(lambda n: n / 64)


def ads_of(values, **sizes):
    pairs = st.lists(st.tuples(names, values), unique_by=lambda pair: pair[0].lower(), **sizes)
    return pairs.map(dict)


def nested(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | ads_of(inner, max_size=3), max_leaves=5
    )


literals = st.booleans() | numbers | strings
ads = ads_of(nested(literals), min_size=1, max_size=5)
"""Without expressions and undefined, so conversion leaves them as they are."""
any_json = nested(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)


def typed(value):
    """Compares unequal where Python's 1, 1.0 and True would not."""
    if isinstance(value, dict):
        return {name: typed(item) for name, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else (type(value), value)
