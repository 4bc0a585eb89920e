"""Short ways to build envelopes and calls in tests."""

import os

from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from remit.policies.verdicts import Call

NOWHERE = "/nonexistent/work"


def rule(action, op=None, value="", key=None, tool="*", **fields):
    default_key = {"glob": "path", "eq": "path", "host": "url"}.get(op, "command")
    when = [{"key": key or default_key, "op": op, "value": value}] if op else []
    return {"action": action, "tool": tool, "when": when, **fields}


def allowlist(entries):
    return rule("allow", "command_prefix_allowlist", entries)


def envelope(*rules, **fields):
    return Envelope.model_validate({"rules": rules, **fields})


def judge_of(*rules, search_path=os.defpath, workspace="", **fields):
    return Judge([("test", envelope(*rules, **fields))], search_path, workspace)


def shipped(*names):
    return Judge([(name, shipped_envelopes()[name]) for name in names], os.defpath)


def call(name, **args):
    toolset, tool = name.split(".")
    return Call(toolset=toolset, tool=tool, args=args)


def line(command, **args):
    return call("local_shell.local_shell", command=command, shell=True, **args)


def argv(command, *args):
    return call("local_shell.local_shell", command=command, args=list(args))


def read(path):
    return call("local_fs.read_file", path=path)


def write(path):
    return call("local_fs.write_file", path=path, content="")


def verdict(judge, judged, workspace=NOWHERE):
    return judge.judge(judged, Root(str(workspace)))


def action(judge, judged, workspace=NOWHERE):
    return str(verdict(judge, judged, workspace).action)
