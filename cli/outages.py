"""Tells a server that is down from a fault in remit."""


def outage(error: Exception) -> str | None:
    """What to say of it, if it is one."""
    from temporalio.service import RPCError

    from remit.store.database import StoreDown
    from remit.worker.stack.programs import Unavailable

    if not isinstance(error, Unavailable | StoreDown | RPCError | OSError):
        return None
    return f"{str(error).rstrip('.')}. `remit doctor` checks the set-up."
