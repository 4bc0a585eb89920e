"""What a workflow sends to the activity that prompts an agent."""

from remit.activities.requests import ToolRequest


class AgentRequest(ToolRequest):
    """`step` names the turn, and `value` is its prompt, or a conversation that ends with it."""

    stretch: int
    """How often the turn has been dispatched before, each time up to an ask or a budget."""
