"""What the workflow tells a driver's activity."""

from remit.activities.requests import GatedWork


class DriverRequest(GatedWork):
    resumed: bool = False
    """An earlier run was stopped at a budget, which a person has since renewed."""
