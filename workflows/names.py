"""What a Temporal client needs to know of a mission."""

MISSION_WORKFLOW = "mission"
ANSWER_SIGNAL = "answer"
STOP_SIGNAL = "stop"
BOARD_MEMO = "board"
