import os
import pty
import subprocess
import sys


def test_a_terminal_gets_a_prompt_that_completes_continues_and_survives_errors():
    master, terminal = pty.openpty()
    command, streams = (
        [sys.executable, "-m", "headrace", "eval"],
        dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
    )
    child = subprocess.Popen(command, **streams, env={**os.environ, "TERM": "dumb", "INPUTRC": os.devnull})
    os.close(terminal)

    def answer(typed, prompt=b"\n> "):
        os.write(master, typed.encode())
        shown = b""
        while not shown.endswith(prompt):
            shown += os.read(master, 4096)
        return shown.decode().splitlines()

    try:
        assert "Tab completes" in answer("")[0]
        assert answer('strings.upp\t("a")\n')[-2] == '"A"'
        answer("[1,\n", prompt=b"\n. ")
        assert answer("2]\n")[-2] == "[1,2]"
        assert answer("1 // 0\n")[-2] == "division by zero: 1 // 0"
        assert "math.sqrt(double x) -> double" in "".join(answer("help sqrt\n"))
        os.write(master, b"\x04")
        assert child.wait() == 0
    finally:
        child.kill()
        child.wait()
        os.close(master)
