"""Plays a model behind Anthropic's rules for caching, and a repository for it to edit."""

import random
import time

from support.model_server import Raw, claude, prompt_of
from support.repositories import commit_all, edit, write_tree

_FEWEST_CACHED_TOKENS = 1024
_FUNCTION = '''
def step_{0}(value):
    """Scales a value by this step's weight, and keeps it within the range of a byte."""
    weight_{0} = 100
    return value * weight_{0} % 256, weight_{0}

'''


def write_library(modules=8, functions=40):
    """Writes about 60,000 characters of code. Its cost is the sum of its weights."""
    files = {}
    for module in range(modules):
        numbers = range(module * functions, (module + 1) * functions)
        files[f"lib/part{module}.py"] = "".join(map(_FUNCTION.format, numbers))
    names = ", ".join(f"part{module}" for module in range(modules))
    files["bench.py"] = f"""
        from lib import {names}
        steps = [f for part in ({names}) for n, f in vars(part).items() if n.startswith("step")]
        print("cost:", sum(step(1)[1] for step in steps))
    """
    return commit_all(write_tree("library", files))


class CachingModel:
    """A marked beginning is written at 1.25 times the price, and read at a tenth of it.

    It can be read once the reply that wrote it has begun. Each reply lowers another weight.
    """

    def __init__(self, server, functions=40):
        self.server = server
        self.functions = functions
        self.cached = set()
        self.paid = 0
        self.uncached = 0
        self.untouched = random.Random(0).sample(range(8 * functions), 200)

    def __call__(self, prompt):
        body = next(body for body in self.server.bodies if prompt_of(body) == prompt)
        text = body["system"]
        marked = []
        content = body["messages"][0]["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            text += block["text"]
            if "cache_control" in block and len(text) // 4 >= _FEWEST_CACHED_TOKENS:
                marked.append(text)
        read = max((len(each) for each in marked if each in self.cached), default=0) // 4
        written = max(map(len, marked), default=0) // 4 - read
        rest = len(text) // 4 - read - written
        with self.server.lock:
            self.paid += 0.1 * read + 1.25 * written + rest
            self.uncached += len(text) // 4
            number = self.untouched.pop()
        path = f"lib/part{number // self.functions}.py"
        reply = edit(path, f"    weight_{number} = 100", f"    weight_{number} = {number % 90}")
        return Raw(self._after_reading(marked, reply if "SEARCH" in prompt else ""))

    def _after_reading(self, marked, reply):
        time.sleep(0.05)
        self.cached.update(marked)
        yield from claude(reply).chunks
