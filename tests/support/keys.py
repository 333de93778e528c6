"""Makes up keys of the common kinds. They are built here, so that no file holds one."""

import base64
import json
import random
import string

_LETTERS = string.ascii_letters + string.digits


def made_up_keys(seed):
    rng = random.Random(seed)

    def text(length, letters=_LETTERS):
        return "".join(rng.choices(letters, k=length - 1)) + "7"

    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    return {
        "openai": f"sk-proj-{text(74)}T3BlbkFJ{text(74)}",
        "anthropic": f"sk-ant-api03-{text(93)}AA",
        "google": f"AIza{text(35)}",
        "aws": f"AKIA{text(16, string.ascii_uppercase)}",
        "github": f"ghp_{text(36)}",
        "gitlab": f"glpat-{text(20)}",
        "slack": f"xoxb-{text(12, string.digits)}-{text(13, string.digits)}-{text(24)}",
        "stripe": f"sk_live_{text(99)}",
        "huggingface": f"hf_{text(34)}",
        "jwt": f"{part({'alg': 'HS256'})}.{part({'sub': text(9)})}.{text(43)}",
    }


def private_key(seed):
    body = base64.b64encode(random.Random(seed).randbytes(210)).decode()
    lines = [body[start : start + 64] for start in range(0, len(body), 64)]
    label = "PRIVATE KEY-----"
    return "\n".join([f"-----BEGIN {label}", *lines, f"-----END {label}\n"]), lines
