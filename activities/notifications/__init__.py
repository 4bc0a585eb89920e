"""Tells people of asks and endings, by signed webhook or in Slack's format."""
