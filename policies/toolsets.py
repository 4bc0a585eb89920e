"""The names of the built-in toolsets, of their tools and of the tools' arguments."""

from collections.abc import Mapping

_LINES = ("start_line", "end_line")
_REQUEST = ("url", "headers", "query")

TOOLS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "local_fs": {
        "read_file": ("path", *_LINES, "force"),
        "read_file_range": ("path", *_LINES),
        "write_file": ("path", "content"),
        "edit_file": ("path", "old_string", "new_string", "replace_all"),
        "sed": ("path", "pattern", "replacement", "all", "expect_replacements", *_LINES),
    },
    "native-fs-browse": {
        "list_dir": ("path", "recursive", "max_depth", "offset"),
        "grep": ("pattern", "path", "regex", *_LINES),
        "find_files": ("pattern", "path"),
        "stat_file": ("path",),
        "count_stats": ("path",),
    },
    "local_shell": {"local_shell": ("command", "args", "cwd", "timeout", "shell", "stdin")},
    "native-git": {
        "git_status": (),
        "git_diff": ("path",),
        "git_log": ("path", "n"),
        "git_show": ("ref",),
        "git_branch_list": (),
        "git_blame": ("path",),
        "git_add": ("paths",),
        "git_commit": ("message",),
        "git_checkout_branch": ("branch", "create"),
        "git_restore": ("paths", "staged"),
    },
    "native-web": {
        **dict.fromkeys(("web_get", "web_head"), _REQUEST),
        **dict.fromkeys(("web_post", "web_put", "web_patch", "web_delete"), (*_REQUEST, "body")),
    },
    "mission": {
        "mission_report": ("summary", "kind", "detail", "refs", "handover"),
        "mission_ask_attention": ("summary", "detail"),
        "mission_plan": ("entries", "explanation"),
        "mission_finish": ("status", "reason"),
        "mission_start": ("intent", "agent", "policy"),
        "mission_wait": ("missionId",),
        "mission_list": (),
        "mission_answer": ("askId", "answer"),
    },
}
TOOLSET_OF: Mapping[str, str] = {tool: name for name, tools in TOOLS.items() for tool in tools}

FOREIGN: Mapping[str, str] = {
    **dict.fromkeys(("Read", "view_file"), "read_file"),
    **dict.fromkeys(("Write", "replace_file_content"), "write_file"),
    **dict.fromkeys(("Bash", "PowerShell", "run_command"), "local_shell"),
    "Edit": "edit_file",
    "Glob": "find_files",
    "Grep": "grep",
    "WebFetch": "web_get",
}
"""What other products call the built-in tools."""

RETIRED: Mapping[str, str] = {
    "git": "native-git",
    "webtools": "native-web",
    "shell_session": "local_shell",
}
"""Names in old files, which match nothing, and the toolset that does their work."""
