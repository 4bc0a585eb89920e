"""What a Temporal client needs to know of a mission."""

MISSION_WORKFLOW = "mission"
STOP_SIGNAL = "stop"
NEWS_SIGNAL = "news"
REVIEW_SIGNAL = "review"
BOARD_MEMO = "board"
