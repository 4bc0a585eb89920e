import pytest

from tests.policies.judging import action, allowlist, argv, judge_of, line

JUDGE = judge_of(
    allowlist(
        "sort,uniq,rg,grep,find,sed,awk,git,go,gofmt,npm test,npm ls,vitest run,"
        "jest,eslint,tsc --noEmit,pytest,"
        "python3 -m pytest,uv run,mypy,ruff check,pip list,timeout 5 sort"
    )
)


@pytest.mark.parametrize(
    "text",
    [
        *("sort -o a", "sort -uoa", "sort a --output=b", "sort --out b", "sort -t -- -o b"),
        *("sort --compress-program=x", "timeout 5 sort -o a", "uniq a b", "uniq -f 1 -- -a -b"),
        *("rg --pre x a", "rg -nz a", "find . -delete", "find . -fprint a", "sed -ni p a"),
        *("sed 's/a/b/w c'", "sed -n '1p;e id'", "sed 's/[/]/g;s/w x/'", "sed -e p -e 'w a'"),
        *("awk 'BEGIN{system(1)}'", "awk -F , '{print > 1}'", "git diff --output=a"),
        *("git -C a log --outp a", "git show --ext-diff", "git grep -nO x", "git -c a=b status"),
        *("git branch -D a", "go test -exec x", "go test --coverprofile=a", "go build -o a"),
        *("go test -test.cpuprofile a", "go vet -vettool=x", "go env -w A=b", "go list -mod=mod"),
        *("gofmt -l -w .", "npm test -- -u", "npm test --script-shell=x", "jest --output-file a"),
        *("jest --outputFile.json=a", "eslint --fix .", "tsc --noEmit false", "tsc --noEmit -b"),
        *("pytest --junit-xml=a", "pytest --basetemp a", "pytest --cov-report html"),
        *("python3 -m pytest --junitxml=a", "uv run python -m pytest -qo a=b", "mypy --install-t"),
        *("ruff check --fix", "ruff check -o a", "pip list --log a"),
        *("npm test -script=./x", "npm test -scri ./x", "npm ls -cache=zz", "npm ls ---logs-d a"),
        *("npm test --no-script-shell ./x", "npm test -- --setupFiles ./x", "vitest run -c x.js"),
        *("ruff check --config ' fix=true'", "ruff check @a", "pytest @a", "pytest -p x"),
        *("python3 -m pytest @a", "mypy @a", "mypy --config-f a", "tsc --noEmit @a"),
        *("jest --config '{}'", "jest --setupFiles x", "jest --env=./x", "eslint -f ./x.js"),
        *("eslint --parser ./x.js", "go build -gcflags=-cpuprofile=a", "go vet -cpuprofile a"),
        *("go build -gcflags '-m -o a'", "go build -asmflags=-o=a"),
    ],
)
def test_a_flag_that_writes_or_runs_cancels_the_match(text):
    assert [action(JUDGE, line(text)), action(JUDGE, argv(text))] == ["approve"] * 2


@pytest.mark.parametrize(
    "text",
    [
        *("sort -k2 -to a", "sort -rn a b", "uniq -c a", "uniq -f 1 a", "grep -o a", "rg -tzig a"),
        *("rg --pretty --pre-glob a -o b", "find . -name a -o -print", "sed -n '1,20p;/end/q' a"),
        *("sed -E 's/[a-z]+\\//w/g' web.py", "awk -F: '{print $1}' a", "git diff --text"),
        *("git log --oneline -c -p", "git diff --output-indicator-new=x --no-ext-diff"),
        *("go test -count=1 -cover -run X", "go doc -c a", "go build -mod=vendor", "jest -tup"),
        *("npm ls -g", "npm ls --global --depth=0", "npm test -s -- --coverage", "npm ls @a/b"),
        *("eslint -f json .", "jest --env=jsdom", "go build -gcflags='all=-N -l'"),
        *("eslint --fix-dry-run .", "tsc --noEmit -p .", "pytest --co -kfoo -p no:cacheprovider"),
        *(
            "pytest --cov=a --cov-report=term",
            "ruff check --output-format=json",
            "pip list --local",
        ),
    ],
)
def test_a_flag_that_only_looks_like_one_does_not(text):
    assert [action(JUDGE, line(text)), action(JUDGE, argv(text))] == ["allow"] * 2


def test_an_entry_that_spells_a_flag_allows_that_flag_alone():
    judge = judge_of(allowlist("sort,sort -o"))
    assert action(judge, line("sort -o a b")) == "allow"
    assert action(judge, line("sort -o a --compress-program=x")) == "approve"
