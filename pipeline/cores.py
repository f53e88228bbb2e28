"""The one thread budget that decoders, stages and engines size themselves by."""

import os


def core_budget() -> int:
    """``FACEREEL_THREADS`` if it is set, else the number of cores this process may run on."""
    setting = os.environ.get("FACEREEL_THREADS")
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"FACEREEL_THREADS must be a whole number from 1, not {setting!r}")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
