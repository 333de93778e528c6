"""The seed picks a workload. Only a program whose answer is exact gets a time."""

import json
from pathlib import Path

import reference

PLAN = json.loads(Path("plan.json").read_text())


def evaluate(program, seed):
    job, *size, k, shift, data_seed = PLAN["workloads"][seed]
    inputs = reference.make_inputs(data_seed, *size, shift)
    arguments = [*inputs, k if job == "nearest" else reference.typical_radius(*inputs, k)]
    truth = getattr(reference, job)(*arguments)
    answers, seconds = program.measure(job, arguments, PLAN["repeats"], PLAN["interleaved"])
    exact = {str(n): time for n, time in seconds.items() if reference.is_exact(answers[n], truth)}
    return {"score": len(exact), **exact}
