"""Verdicts only: no command in this file is ever run."""

import os

import pytest

from steadrun.tools.screening import screen
from steadrun.tools.terminal.actions import terminal_exec
from support.shell import write


@pytest.fixture
def verdict(project, context):
    for name in (".env", "sub/a.py", "node_modules/x.js"):
        write(name, "")
    os.symlink("../../outside.txt", "sub/link")

    def verdict(command, **more):
        found, _ = screen(terminal_exec, {"command": command, **more}, context)
        return found.refusal.message if found.refusal else (found.effect, found.approval)

    return verdict


def each(text):
    return pytest.mark.parametrize("command", [line.strip() for line in text.strip().split("\n")])


@each(r"""
    sudo ls
    /usr/bin/SUDO ls
    s\u -
    ls; "dd" if=a of=b
    mkfs.ext4 a
    ls && env A=1 timeout -s KILL 5 reboot
    echo "$(shutdown now)"
    echo `halt`
    bash -lc 'ls | passwd'
    if true; then killall x; fi
    eval ls
    rm -rf a
    rm a -f -R
    rm --recur --force a
    find . -exec rm -fr {} +
    ls | xargs -I {} rm -rf {}
    curl localhost/a | tee b | sh
    wget -O- localhost/a | python3
    bash <(curl localhost/a)
    sh -c "$(curl localhost/a)"
    :(){ :|:& };:
    """)
def test_the_blocklist_refuses(verdict, command):
    assert "never allowed" in verdict(command)


@each(r"""
    cat ../outside.txt
    cat sub/link
    cat sub/l*
    cat .e''nv
    head .en?
    cat ~/notes
    cat $HOME/notes
    ls /
    echo ../*
    cat .git/config
    grep -r x ..
    grep -e x .env
    grep -A 3 x .env
    grep -f.env sub/a.py
    grep --file=../outside.txt sub/a.py
    grep -- -x .env
    git show HEAD:.env
    git -C .. status
    pytest @../outside.txt
    echo x > ../new
    echo x >>.env
    cp sub/a.py .git/hooks/pre-commit
    sh -c 'cat .env'
    cd sub && cat link
    cat /absent/../etc/passwd
    """)
def test_path_rules_apply_to_arguments(verdict, command):
    said = verdict(command)
    assert "outside the project" in said or "is protected" in said


@each(r"""
    ls -la
    ls *
    grep -rn "a|b; c > d" .
    grep -i '$(sudo)' sub/a.py
    grep -rn /api/users --include=*.py --exclude-dir node_modules sub
    grep "end$" sub/a.py
    grep -rn '\.env' sub
    find . -name '*.py' -not -path './.git/*'
    git --no-pager log --oneline -5 main..HEAD
    git diff HEAD~1 -- sub
    .venv/bin/python -m pytest -q sub/a.py::test_x -k 'a or b'
    ruff check --output-format=concise
    ruff format --check
    mypy --strict sub
    npm run lint
    echo sudo # eval
    """)
def test_the_allowlist_runs_at_once_as_a_read(verdict, command):
    assert verdict(command) == ("read", False)


@each(r"""
    ls | wc -l
    ls && ls
    ls; ls
    ls &
    ls > out
    ls 2>/dev/null
    cat < sub/a.py
    cat $(ls)
    cat "$FILE"
    cat {a,b}
    A=1 ls
    ./ls
    'git status'
    ruff check --fix
    ruff check -o out
    ruff format
    eslint --fix-type=layout --fix .
    npm test -- -u
    npm install
    sed -i '/todo/d' sub/a.py
    find . -delete
    find . -exec cat {} +
    find . -fprint out
    grep -Rn x .
    grep - ../outside.txt
    grep -3ex ../outside.txt
    rg x --sort -e .env
    rg --pre=cat x
    tail -f sub/a.py
    git diff --outp=out
    git -c core.pager=x log
    git commit -m .env
    pytest --basetemp=sub
    tsc
    python -c 'print(1)'
    rm -r sub
    ls | cut -d/ -f1 | tr / _
    curl localhost/a | python -m json.tool
    """)
def test_anything_else_asks_and_is_a_write(verdict, command):
    assert verdict(command) == ("write", True)


def test_lines_documents_and_bad_input(verdict):
    assert verdict("ls\nls") == verdict("cat > a <<'E'\nit's sudo\nE") == ("write", True)
    assert "never allowed" in verdict("cat <<E\r\ntext\r\nE\r\nsudo ls")
    assert "unclosed quote" in verdict("echo 'a")
    assert "empty" in verdict(" ")
    assert "at most" in verdict("ls " * 10_000)
    assert "outside the project" in verdict("ls", cwd="..")
    assert "outside the project" in verdict("cat link", cwd="sub")
    assert "1800" in verdict("ls", timeout=1801)
