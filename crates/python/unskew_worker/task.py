"""What `TaskContext.get()` gives a function."""

import socket

from pyspark.taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext

from .channel import Header


class OnlyTask(BarrierTaskContext):
    """A barrier stage has one partition, which has no other to wait for."""

    def barrier(self) -> None:
        return

    def allGather(self, message: str = "") -> list[str]:
        return [message]

    def getTaskInfos(self) -> list[BarrierTaskInfo]:
        return [BarrierTaskInfo(socket.gethostname())]


def enter_task(task: Header, is_barrier: bool) -> None:
    # The constructor would give the last task's context again.
    context = object.__new__(OnlyTask if is_barrier else TaskContext)
    context._stageId = task["stage"]
    context._partitionId = task["partition"]
    context._taskAttemptId = task["stage"] << 32 | task["partition"]
    context._attemptNumber = 0
    context._cpus = 1
    context._localProperties = {}
    context._resources = {}
    TaskContext._setTaskContext(context)
