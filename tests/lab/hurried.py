"""nodemuster with other timers, so that a test need not wait for minutes.

`python -m tests.lab.hurried '{"kube.informer.WATCH_GRACE": 1}' run ...` sets those constants, then runs it.
"""

import importlib
import json
import sys

# Only the waits between attempts. A short deadline would fail on a busy machine, so each test sets its own.
QUICK_RETRIES = {
    "kube.informer.RECONNECT_SECONDS": (0.05, 0.4),
    "kube.informer.ABSENT_SECONDS": (0.05, 0.4),
    "daemon.cluster_reader.FIRST_RETRY_SECONDS": 0.1,
    "daemon.cluster_reader.LONGEST_PENDING_SECONDS": 0.5,
    "daemon.paced_writer.FAILURE_SECONDS": (0.05, 0.4),
    "daemon.paced_writer.REFUSAL_SECONDS": (0.1, 0.5),
    "daemon.paced_writer.CONDITION_SECONDS": (0.05, 0.4),
    "daemon.paced_writer.LOCK_RETRY_SECONDS": 0.1,
    "daemon.loop.SAVE_RETRY_SECONDS": 0.2,
}


def command(constants):
    return sys.executable, "-m", "tests.lab.hurried", json.dumps(constants)


def set_constants(constants):
    for path, value in constants.items():
        module_name, _, name = path.rpartition(".")
        module = importlib.import_module(f"agent.{module_name}")
        assert hasattr(module, name), f"there is no constant agent.{path}"
        setattr(module, name, tuple(value) if isinstance(value, list) else value)


if __name__ == "__main__":
    from agent.cli.main import main

    set_constants(json.loads(sys.argv.pop(1)))
    main()
