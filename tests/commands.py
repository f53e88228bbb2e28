"""Ways for tests to run the command line and read what it prints."""

import json
import sys
import time

from click.testing import CliRunner

from facereel.cli import main

COMMAND = [sys.executable, "-m", "facereel"]


def facereel(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
