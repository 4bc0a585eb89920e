"""remit runs AI agents unattended and answers for what they did."""

__version__ = "0.1.0"
