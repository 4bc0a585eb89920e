"""Temporal's word that there is no such workflow or schedule."""


class UnlessGone:
    """Swallows it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        from temporalio.service import RPCError, RPCStatusCode

        return isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND
