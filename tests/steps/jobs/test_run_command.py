import pytest
from job_support import formula, gates_of, is_alive, pid_in
from support import step, values


def command(*words, **settings):
    return step("run_command", command=list(words), **settings)


def test_words_are_never_read_by_a_shell_and_a_list_is_spread(project):
    it = command("printf", "%s|", formula("in.s"), formula("in.more"), 7)
    [row], _ = gates_of(project, it, {"s": "$HOME; `id` *", "more": ["a b", ""]})
    assert (row["stdout"], row["stderr"], row["exit_code"]) == ("$HOME; `id` *|a b||7|", "", 0)


def test_it_has_its_input_environment_and_folder(project):
    project.write("bin/tool", '#!/bin/sh\ncat; echo " $WORD ${PWD##*/}"; exit 3').chmod(0o755)
    it = command(
        "./bin/tool",
        stdin=formula("in.s"),
        env={"WORD": formula("in.s"), "NONE": formula("nil")},
        workdir="./bin",
        ok_codes=[0, 3],
    )
    assert values(gates_of(project, it, {"s": "é"})[0], "stdout") == ["é é bin\n"]


@pytest.mark.parametrize(
    ("it", "said", "code"),
    [
        (command("sh", "-c", "echo no luck >&2; exit 2"), "sh: it ended with exit code 2: no luck", 2),
        (command("sh", "-c", "kill -9 $$"), "sh: it was ended by signal 9", -9),
        (command(""), "the program's name is empty", None),
        (command("no-such-program"), "cannot run no-such-program: no such file or directory", None),
        (command("sleep", "60", timeout="100ms"), "sleep: it took longer than its timeout of 0.1s", None),
        (command("yes", max_output="1MB"), "it printed more than 1,000,000 bytes", None),
        (command("printf", "\\351"), "printf: what it printed is not utf-8 text; set `charset`", 0),
        (command("echo", formula("in.none")), "it needs a value", None),
    ],
)
def test_a_failure_is_an_error_row(project, it, said, code):
    good, [bad] = gates_of(project, it, {"none": None})
    assert (good, bad["error_message"], bad["exit_code"]) == ([], said, code)


def test_no_end_of_a_secret_is_left_where_a_long_complaint_is_cut(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "correct-horse-battery-staple")
    it = command("sh", "-c", 'printf "%s%0290d" "$KEY" 0 >&2; exit 1', env={"KEY": {"secret": "TOKEN"}})
    assert f"exit code 1: ***{'0' * 290}\n" in project.fail(project.flow({"it": it}))


def test_executors_work_side_by_side_and_rows_keep_their_order(project):
    # The first can end only once the second has begun.
    it = command(
        "sh", "-c", 'touch "$0"; until [ -e b ]; do sleep 0.01; done; printf "$0"', formula("in.name"), executors=2
    )
    assert values(gates_of(project, it | {"timeout": "30s"}, {"name": "a"}, {"name": "b"})[0], "stdout") == ["a", "b"]


def test_what_it_leaves_running_is_ended(project):
    gates_of(project, command("sh", "-c", "setsid sleep 60 & echo $! > pid"))
    assert not is_alive(pid_in(project))


def test_a_shell_line_is_refused(project):
    assert "there is no shell" in project.objections([{"n": 1}], step("run_command", command="ls -l"))


@pytest.mark.parametrize("it", [command("false"), step("run_script", script="./bad.py", prefix="second_")])
def test_a_failure_is_not_put_down_to_an_earlier_job(project, it):
    project.write("good.py", "")
    project.write("bad.py", "raise SystemExit(3)")
    flow = project.flow({"first": step("run_script", script="./good.py"), "it": it}, "first -> it")
    assert "of good.py" not in project.fail(flow).splitlines()[0]


def test_a_command_gets_nothing_from_the_one_before(project):
    scripts = [
        "echo $WORD; setsid sleep 60 & echo $! > pid",
        "sleep 60",
        "echo $WORD",
        "sleep 0.3; kill -9 $PPID; sleep 60",
    ]
    scripts += ["read pid < pid; kill -0 $pid || echo ${WORD-none}", "\0", "echo $PPID", "echo $PPID"]
    rows = [{"script": each, "word": "first" if at == 0 else None, "wait": "30s"} for at, each in enumerate(scripts)]
    rows[1]["wait"] = "50ms"
    it = command("sh", "-c", formula("in.script"), env={"WORD": formula("in.word")}, timeout=formula("in.wait"))
    good, bad = gates_of(project, it, *rows)
    *printed, watchdog, same_watchdog = values(good, "stdout")
    assert (printed, watchdog) == (["first\n", "\n", "none\n"], same_watchdog)
    assert not is_alive(int(watchdog))
    assert values(bad, "error_message") == [
        "sh: it took longer than its timeout of 0.05s",
        "sh: it was killed",
        "cannot run sh: embedded null byte",
    ]


def test_more_commands_run_at_once_than_watchdogs_are_kept(project, monkeypatch):
    monkeypatch.setattr("headrace.jobs.commands._MOST_KEPT", 1)
    it = command("sh", "-c", 'sleep 0.05; printf "$0"', formula("in.name"), executors=3)
    assert values(gates_of(project, it, *({"name": name} for name in "abcdef"))[0], "stdout") == [*"abcdef"]
