"""Finds API keys, tokens, passwords and private keys in a text."""

import functools
import re
import string
from collections.abc import Iterable, Iterator
from pkgutil import resolve_name
from urllib.parse import unquote

MASK_WORD = "REDACTED"
MODEL_KEY = re.compile(r"(?:sk-(?:proj-|svcacct-|ant-\w+?-|or-v1-)?|xai-|gsk_|AIza)(?=[\w-]{30})")
"""Matches the public beginning of a model provider's key."""

# Twilio's and Artifactory's rules are left out, since they match hashes and base64 too.
_DETECTORS = (
    "aws:AWSKeyDetector",
    "azure_storage_key:AzureStorageKeyDetector",
    "discord:DiscordBotTokenDetector",
    "github_token:GitHubTokenDetector",
    "gitlab_token:GitLabTokenDetector",
    "jwt:JwtTokenDetector",
    "mailchimp:MailchimpDetector",
    "openai:OpenAIDetector",
    "pypi_token:PypiTokenDetector",
    "sendgrid:SendGridDetector",
    "slack:SlackDetector",
    "square_oauth:SquareOAuthDetector",
    "stripe:StripeDetector",
    "telegram_token:TelegramBotTokenDetector",
)
_NEWER_FORMATS = re.compile(
    r"(?:sk-|xai-|gsk_|hf_|npm_|github_pat_|[sr]k_test_|whsec_)[\w-]{24,}|AIza[\w-]{35}", re.ASCII
)
_NAMED = re.compile(
    r"(?:(?i:(?:api|secret|access|private|subscription)[_-]?key|(?:client|api|app)[_-]?secret"
    r"|(?:access|auth|api|bot|refresh|session)[_-]?token|passw(?:or)?d)|[A-Z]_(?:TOKEN|SECRET))"
    r"""\\?["'\]]*(?::\s?str)?(?:[ \t]*(?:=>|:=|[:=])[ \t]*| +)b?\\?["']?"""
    r"([\w+/~.!@#%^*-]{12,}=*|sk-[\w-]{4,})(?![\w(\[])"
    r"|\b(?:Bearer|Basic) ([\w+/.-]{20,}=*)"
    r"""|://[^\s:/@"']*:([\w.~!%^&*+=-]{8,})@""",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(r"(?s)BEGIN [\w ]*PRIVATE KEY(?: BLOCK)?-----(.{0,20000}?)(-----|\Z)")
_MIN_WHOLE_LINE = 60  # Of a private key. Only its last line is shorter.
_BASE64_LINE = re.compile(r"(?:\\[nr])*([A-Za-z0-9+/]{16,}=*)")
_PLACEHOLDER = re.compile(
    rf"(?i){MASK_WORD}|your|dummy|xxxx|example|placeholder|changeme|no-key|^passw(or)?d\d*$|\.\.\."
)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}|[A-Z]{2,}|\d{1,4})(?:[_.-](?:[A-Za-z]+\d*|\d+))+")
_CAMEL_CASE = re.compile(r"[a-z]*(?:[A-Z][a-z]{2,}\d{0,3})+")
_PATH = re.compile(r"[~.]*(?:/[a-z0-9_.-]+)+")
_MIN_DISTINCT_CHARACTERS = 6
_SIGNS_OF_A_NAME = ("key", "token", "secret", "passw", "bearer ", "basic ", "://")
_TOKENS_AS_ZEROS = str.maketrans(dict.fromkeys(f"{string.ascii_letters}{string.digits}_+/-", "0"))
_SHORTEST_TOKEN = "0" * 20
_REST_OF_TOKEN = re.compile(r"[\w-]*", re.ASCII)
_START_OF_TOKEN = re.compile(r"(?<![A-Za-z0-9+])|(?<=\\[nrt])|(?<=^\+)|(?<=%3D)", re.MULTILINE)


def find_keys(text: str) -> set[str]:
    """Returns each key in the text. A private key counts as one for each of its lines."""
    # One byte for each character makes these searches fast, and keeps every position.
    plain = text.encode("ascii", "replace").decode()
    with_tokens = _lines_with(plain, plain.translate(_TOKENS_AS_ZEROS), [_SHORTEST_TOKEN])
    with_names = _lines_with(plain, plain.lower(), _SIGNS_OF_A_NAME)
    found = {*_by_format(with_tokens), *_by_name(with_names)}
    return {*filter(_is_plausible, found), *_private_key_lines(plain)}


def _lines_with(text: str, searched: str, signs: Iterable[str]) -> str:
    """Returns the text's lines that have one of the signs in `searched`, a version of it."""
    lines = {}
    for sign in signs:
        place = searched.find(sign)
        while place >= 0:
            start = text.rfind("\n", 0, place) + 1
            end = text.find("\n", place) + 1 or len(text)
            lines[start] = text[start:end]
            place = searched.find(sign, end)
    return "".join(lines[start] for start in sorted(lines))


def _private_key_lines(text: str) -> Iterator[str]:
    for block in _PRIVATE_KEY.finditer(text) if "PRIVATE KEY" in text else ():
        lines = _BASE64_LINE.findall(block[1])
        whole = [line for line in lines if len(line) >= _MIN_WHOLE_LINE]
        last = lines[-1:] if whole and block[2] else []
        yield from (line for line in (*whole, *last) if MASK_WORD not in line)


@functools.cache
def _formats() -> list[re.Pattern[str]]:
    """Returns the patterns of the `detect-secrets` library, and ours for what it lacks."""
    detectors = (resolve_name(f"detect_secrets.plugins.{name}") for name in _DETECTORS)
    return [_NEWER_FORMATS, *(pattern for each in detectors for pattern in each.denylist)]


def _by_format(text: str) -> Iterator[str]:
    for pattern in _formats() if text else ():  # The library takes a while to load.
        for found in pattern.finditer(text):
            if not _START_OF_TOKEN.match(text, found.start()):
                continue
            if found[0].endswith(("'", '"')):  # The pattern is of an assignment.
                yield found[found.lastindex or 0]
                continue
            # Some patterns stop before the key does.
            rest = _REST_OF_TOKEN.match(text, found.end())
            key = found[0] + (rest[0] if rest else "")
            if not _WORDS.fullmatch(key) or re.search(r"[a-z][A-Z]|\d{5}", key):
                yield key


def _by_name(text: str) -> Iterator[str]:
    for found in _NAMED.finditer(text):
        value = found[found.lastindex or 0].rstrip(".")
        is_name = _WORDS.fullmatch(value) or _CAMEL_CASE.fullmatch(value) or _PATH.fullmatch(value)
        is_mixed = re.search(r"\d", unquote(value)) and re.search(r"[A-Za-z]", value)
        if (is_mixed and not is_name) or value.startswith("sk-"):
            yield value


def _is_plausible(key: str) -> bool:
    from detect_secrets.filters.heuristic import is_sequential_string

    is_varied = len(set(key)) >= _MIN_DISTINCT_CHARACTERS
    return is_varied and not (_PLACEHOLDER.search(key) or is_sequential_string(key))
