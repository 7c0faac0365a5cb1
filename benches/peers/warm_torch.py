"""Runs PyTorch scripts, each in a fresh fork, so that only the first pays seconds for the import.

Each line of input is a JSON list of a script and its arguments. The answer is the script's output,
then a line `exit STATUS`.
"""

import importlib
import json
import os
import runpy
import sys

# Optimizers load the second on first use. Neither starts a thread pool, which a fork would lose.
for module in ["torch", "torch._dynamo"]:
    importlib.import_module(module)

while request := sys.stdin.readline():
    child = os.fork()
    if child == 0:
        sys.argv = json.loads(request)
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.stdout.flush()
        os._exit(0)
    print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
