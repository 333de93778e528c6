"""Writes a training script whose best settings are known, and that takes no time to run."""

from support.repositories import PYTHON, commit_all, write_tree

FLAGS = {
    "command": f"{PYTHON} train.py",
    "metric": "loss",
    "direction": "minimise",
    "sandbox": "local",
    "unconfined": True,
}
PARAMS = ["lr=1e-5..1.0:log", "depth=1..12", "kind=a,b,<b>"]


def write_trainer(root="trainer"):
    """Its loss is lowest at a rate of 0.03, a depth of 9 and the kind `b`."""
    script = """
        import argparse, json, math

        parser = argparse.ArgumentParser()
        IDLE = 1
        parser.add_argument("--lr", type=float, default=1e-4)  # The step.
        parser.add_argument("--kind", default="a")
        args = parser.parse_args()
        depth = json.load(open("config.json", encoding="utf-8-sig"))["model"]["depth"]
        loss = abs(math.log(args.lr / 0.03)) + abs(depth - 9) / 10 + (args.kind != "b") / 2
        print(f"size: {100 * depth}")
        print(f"loss: {loss + globals().get('loss_offset', 0):.4f}")
    """
    config = '\ufeff{\r\n\t"model": {"depth": 2}\r\n}\r\n'.encode()
    return commit_all(write_tree(root, {"train.py": script, "config.json": config}))
