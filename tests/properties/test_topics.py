"""The SQLite bus routes by `matches`, so it has to agree with a real broker."""

from itertools import product

import amqp
import kombu
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from condorbus.common.errors import UsageError
from condorbus.common.messages.patterns import TOPICS, by_stream, check_pattern
from condorbus.common.messages.topics import matches

WORDS = ("change", "a", "b")
KEYS = [".".join(words) for length in (1, 2, 3, 4) for words in product(WORDS[:2], repeat=length)]
PATTERNS = st.lists(st.sampled_from([*WORDS, "*", "*", "#", "#", "a*", "A", ""]), min_size=1, max_size=5).map(
    ".".join
)


@pytest.fixture(scope="module")
def channel(rabbitmq):
    with kombu.Connection(rabbitmq.url) as connection:
        yield connection.channel()


@settings(max_examples=60)
@given(
    PATTERNS,
    st.lists(
        st.lists(st.sampled_from([*WORDS, "", "A", "a*"]), min_size=2, max_size=5).map(".".join), max_size=4
    ),
)
def test_a_pattern_matches_the_keys_that_rabbitmq_routes_to_it(channel, pattern, odd_keys):
    # RabbitMQ 4.3 refuses more, and a subscriber binds none.
    assume(pattern.count("#") <= 2)
    keys = KEYS + odd_keys
    queue = channel.queue_declare(exclusive=True).queue
    channel.queue_bind(queue, "amq.topic", pattern)
    for key in keys:
        channel.basic_publish(amqp.Message(key), "amq.topic", key)
    # One channel's messages stay in order, so this one marks the end.
    channel.basic_publish_confirm(amqp.Message("end"), "", queue)
    routed = list(iter(lambda: channel.basic_get(queue, no_ack=True).body, "end"))
    channel.queue_delete(queue)
    assert routed == [key for key in keys if matches(pattern, key)]


@example("#.a.a.a")
@given(st.lists(st.sampled_from([*WORDS, "slot", "history", "*", "#"]), min_size=1, max_size=5).map(".".join))
def test_a_pattern_is_refused_just_when_no_key_can_match_it(pattern):
    pools = (*WORDS, "slot", "history")
    keys = [f"{stream}.{pool}.{kind}" for stream in TOPICS for pool in pools for kind in TOPICS[stream]]
    possible = [key for key in keys if matches(pattern, key)]
    assert [key for key in keys if any(matches(str(each), key) for each in by_stream([pattern]))] == possible
    try:
        check_pattern(pattern)
    except UsageError:
        assert not possible
    else:
        assert possible
