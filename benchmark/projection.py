"""Lays a profile's tasks on more slots than this machine has."""

import heapq
from typing import Any


def projected_seconds(stages: list[dict[str, Any]], slots: int) -> float:
    """A stage starts when those that it waited for have ended. Its longest tasks go first."""
    free_at = [0.0] * slots
    ends: dict[int, float] = {}
    waiting = {stage["id"]: stage for stage in stages}
    while waiting:
        ready = (stage for stage in waiting.values() if all(other in ends for other in stage["inputs"]))
        start, first = min(
            (max((ends[other] for other in stage["inputs"]), default=0.0), stage["id"]) for stage in ready
        )
        ends[first] = start
        for milliseconds in sorted((task["duration_ms"] for task in waiting.pop(first)["tasks"]), reverse=True):
            end = max(start, free_at[0]) + milliseconds / 1000
            heapq.heapreplace(free_at, end)
            ends[first] = max(ends[first], end)
    return max(ends.values(), default=0.0)


def even_seconds(stages: list[dict[str, Any]], slots: int) -> float:
    return float(sum(task["duration_ms"] for stage in stages for task in stage["tasks"]) / 1000 / slots)
