"""Finds and masks keys, and leaves alone what only looks like one."""

import hashlib
import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.util import keys
from rsi_engine.util.key_finding import find_keys
from support.keys import made_up_keys, private_key


@given(st.integers(0, 10**6), st.sampled_from(["{}", "x = '{}'", "A={}\r\n", '"a\\n{}"', "+{} é"]))
def test_each_kind_is_found_whole_wherever_it_stands(seed, place):
    for key in made_up_keys(seed).values():
        assert find_keys(place.format(key)) == {key}


@pytest.mark.parametrize(
    "line",
    [
        "API_KEY = '{}'",
        "api_key: {}",
        '{{"client_secret": "{}"}}',
        "DB_PASSWORD={}",
        "//registry.example/:_authToken={}",
        "Authorization: Bearer {}",
        "postgres://app:{}@db/app",
        "aws_secret_access_key = {}",
    ],
)
def test_a_value_of_no_known_form_is_found_by_its_name(line):
    assert find_keys(line.format("q8Zk2mWv9xT4bN7rLp3sJd")) == {"q8Zk2mWv9xT4bN7rLp3sJd"}


@pytest.mark.parametrize(
    "text",
    [
        f"sha256 = '{hashlib.sha256(b'a').hexdigest()}'",
        f"key = bytes.fromhex('{hashlib.md5(b'a').hexdigest()}')",
        f"request_id = '{uuid.UUID(int=7**45)}'",
        "api_key = settings.openai_api_key_v2",
        "api_key = 'your-api-key-goes-here-123'",
        "password = read_password_from2(path)",
        "task-runner-for-scikit-learn-models-v2 and sk-learn-compatible-estimator-wrapper",
        "https://user:pass%20word@example.com/a.zip",
        "if line == '-----BEGIN PRIVATE KEY-----':\n    return RSAPrivateKeyWithSerialization()",
    ],
)
def test_hashes_names_and_placeholders_are_left_alone(text):
    assert find_keys(text) == set()


@pytest.mark.parametrize("encode", [str, json.dumps])
def test_every_line_of_a_private_key_is_masked(encode):
    text, lines = private_key(1)
    masked = keys.masked(encode(text))
    assert not any(line in masked for line in lines) and len(masked) == len(encode(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_file_keeps_its_length_and_a_sandbox_gets_all_but_a_providers_key(tmp_path, encoding):
    made = made_up_keys(encoding)
    real = f"é = '{made['github']}'\r\nb = '{made['openai']}'\r\n".encode(encoding)
    (tmp_path / "real").write_bytes(real)
    keys.remember(keys.keys_in(real))
    stored = keys.masked_file(real)
    assert len(stored) == len(real) and not find_keys(stored.decode(encoding))
    lent = keys.for_sandbox(stored, tmp_path / "real").decode(encoding)
    assert find_keys(lent) == {made["github"]} and "'sk-proj-REDACTED" in lent


def test_what_is_left_of_a_shortened_key_is_masked_in_output():
    key = made_up_keys(2)["stripe"]
    short, _ = keys.masked_throughout([f"got '...{key[-30:]}'", f"sent {key}"], is_output=True)
    assert short == "got '...REDACTED'"


def test_a_known_key_that_looks_like_a_hash_is_masked_even_on_its_own():
    key = hashlib.md5(b"a key").hexdigest()
    line, alone = keys.masked_throughout([f"api_key = '{key}'", key])
    assert key not in line and keys.has_mask(alone)
