"""Seeded shell lines: well-formed ones, some of them then damaged where parsers disagree."""

import os
import random
import shlex

COUNT = int(os.environ.get("REMIT_PROPERTY_LINES", "1500"))
SEED = int(os.environ.get("REMIT_PROPERTY_SEED", "0"))

PROGRAMS = ["ok", "ok", "ok", "ok", "no", "eat", "eat", "git status", "'ok'", "o\\k", 'o"k"']
OTHER_PROGRAMS = ["bad", "b'a'd", "\\bad", "git push", "X=1 ok", "env bad", "time bad", "eval bad"]
WORDS = [
    *("a", "-l", "--x=y", "1", "bad", "a/b.c", "==", "=", "=~", "é✓", "{}", "a#b", "!", "]", "%s"),
    *("if", "fi", "}", "{", "a=b", "a~", "@{u}", "''", '""', "'a b'", '"a b"', "a\\ b", "\\;"),
    *("'$x'", '"\\$x"', "'a;bad'", '"a|bad"', "'`bad`'", '"a$"', "a$", "$'a\\tb'", "'a\nbad'"),
    *('"a\\\nb"', '"\\\\"', '"\\a"', "'\\'", "\\#", "\\'", '"\'"', "\\*", "'~'", "\\ ", "$'\\''"),
]
OTHER_WORDS = [
    *("$x", "${x}", "$(bad)", "`bad`", '"$(bad)"', '"`bad`"', "<(bad)", "${x:-$(bad)}", "*", "~"),
    *("{a,b}", "{1..2}", "$((1+2))", "a=~", "[ai]n", "i?", '$"a"', "$[1]", "\"${x:-'$(bad)'}\""),
]
REDIRECTS = ["2>&1", ">&2", ">/dev/null", "2> /dev/null", "&>/dev/null", "</dev/null", "<<<'a b'"]
REDIRECTS += ["< in", "<<<a", ">>/dev/null"]
OTHER_REDIRECTS = ["> out", ">>out", "&>out", ">&out", "<>out", "2>out", ">|out", "2>&-"]
DELIMITERS = ["EOF", "'EOF'", '"EOF"', "\\EOF", "E'O'F", "-EOF", "-'EOF'", " EOF"]
BODY_LINES = [
    "a",
    "bad",
    "",
    "\ta",
    "EOFX",
    " EOF",
    "it's",
    "# a",
    "a\\",
    "\\$x",
    "$(bad)",
    "`bad`",
]
JOINS = [" && ", " || ", " | ", " |& ", "; ", "\n", "&&", "|", ";", " &&\n", " |\n", " # bad\n"]
NOISE = [
    *("\\\n", "\n", "\\", " ", "\t", "#", " #", "\\ ", "'", '"', "`", "$", ";", "&", "|", "(", ")"),
    *("{", "}", "<", ">", "=", "==", "!", "\r", "\x0b", "\x0c", "\xa0", "\u2028", "\x01", "-", "2"),
    *("\nbad", "; bad", " bad ", "\n\\\n", "<<", "EOF", "\nEOF\n", "[", "]", "$(", "~", ",", "😀"),
]


def lines(count=COUNT, seed=SEED):
    rng = random.Random(seed)
    for _ in range(count):
        text = _Writer(rng, rng.choice([0, 0, 0.04, 0.2])).script(2)
        for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
            at = rng.choice([rng.randrange(len(text) + 1), text.find(" ", rng.randrange(80)) + 1])
            text = text[:at] + rng.choice([*NOISE, ""]) + text[at + rng.choice([0, 0, 1]) :]
        yield text


class _Writer:
    def __init__(self, rng, wildness):
        self.rng, self.wildness = rng, wildness

    def pick(self, plain, other):
        return self.rng.choice(other if self.rng.random() < self.wildness else plain)

    def script(self, depth):
        text = self.statement(depth)
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            text += self.pick(JOINS, [" & "]) + self.statement(depth)
        return text

    def statement(self, depth):
        if not depth or self.rng.random() < 0.75:
            return self.command()
        plain = ["(@)", "( @ ) 2>&1", "{ @; }", "! ok && @", "if @; then ok; else no; fi"]
        plain += ["bash -c Q", "sh -c Q", "timeout 5 bash -ec Q"]
        other = [
            "for x in a; do @; done",
            "case a in a) @;; esac",
            "ok $(@)",
            "eval Q",
            "[[ a ]] && @",
        ]
        other += [
            "echo Q | bash",
            'ok "$(case a in (b) ;; a) @;; esac)"',
            "x=bad; $x; @",
            "f() { @; }",
        ]
        inner = self.script(depth - 1)
        form = self.pick(plain, other)
        return form.replace("Q", shlex.quote(inner)) if "Q" in form else form.replace("@", inner)

    def command(self):
        words = [self.pick(PROGRAMS, OTHER_PROGRAMS)]
        words += [self.pick(WORDS, OTHER_WORDS) for _ in range(self.rng.choice([0, 1, 1, 2, 3]))]
        if self.rng.random() < 0.25:
            at = self.rng.choice([len(words), self.rng.randint(0, len(words))])
            words.insert(at, self.pick(REDIRECTS, OTHER_REDIRECTS))
        text = " ".join(words)
        if self.rng.random() < 0.12:
            body = "".join(f"{self.rng.choice(BODY_LINES)}\n" for _ in range(self.rng.randrange(3)))
            tail = self.rng.choice(["", "", " | eat", " && ok", " 2>&1"])
            text += f" <<{self.rng.choice(DELIMITERS)}{tail}\n{body}EOF\nok"
        return text
