"""What a Temporal client needs to know of a mission."""

MISSION_WORKFLOW = "mission"
REVIEW_WORKFLOW = "review"
STOP_SIGNAL = "stop"
NEWS_SIGNAL = "news"
REVIEW_SIGNAL = "review"
BOARD_MEMO = "board"
