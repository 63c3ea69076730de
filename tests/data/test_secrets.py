import polars as pl
import pytest
from support import rows, step

from headrace.data.secrets import Secrets

TOKEN = "eyJhbGciOi." + ".".join(f"hunter{number}" for number in range(60))


def test_only_old_tokens_are_forgotten():
    secrets = Secrets(["password"])
    for number in range(1000):
        secrets.add_token(f"<token {number}>")
    secrets.add_token("password")
    assert len(secrets.values) <= 101
    assert secrets.mask("password <token 999> <token 960> <token 3>") == "*** *** *** <token 3>"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f'"Bearer {TOKEN[:193]}" is not a long', '"Bearer ***" is not a long'),
        (f'["\\"{TOKEN[:50]}\\" is odd"]', '["\\"***\\" is odd"]'),
        (f"{TOKEN[:59]}… and {TOKEN[:18]}... and {TOKEN}", "***… and ***... and ***"),
        (f'"{TOKEN[:10]}" and "{TOKEN[:20]}x"', f'"{TOKEN[:10]}" and "{TOKEN[:20]}x"'),
    ],
    ids=["quoted", "escaped", "dots", "only alike"],
)
def test_a_secret_that_was_cut_short_is_masked(text, masked):
    secrets = Secrets([TOKEN])
    assert secrets.mask(text) == masked
    assert secrets.mask_values(pl.Series([text, None])).to_list() == [masked, None]
    assert secrets.mask_values(pl.Series([[text]])).to_list() == [[text] if masked == text else None]


def test_a_long_secret_in_an_error_reaches_no_log_and_no_history(project, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    steps = {
        "a": rows({"key": {"secret": "TOKEN"}}),
        "set_aside": step("calculate", fields={"x": "in.key as long"}),
        "log": step("log"),
        "fails": step("calculate", fields={"x": "time.with_zone(time.epoch, in.key)"}),
    }
    said = project.fail(project.flow(steps, "a -> set_aside", "set_aside.error -> log", "log -> fails"))
    kept = b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file())
    assert b"hunter" not in kept + (said + project.log).encode()
    assert 'there is no time zone "***"' in said


@pytest.mark.parametrize("secret", ["hunter2", "hunter2 is a longer secret"])
def test_masked_rows_hold_no_secret_in_bytes_that_nothing_shows(secret):
    texts = [secret, "some other long text", secret]
    frame = pl.DataFrame({"text": texts, "list": [[each] for each in texts], "dict": [{"a": each} for each in texts]})
    frame = frame.with_columns(
        bytes=pl.col("text").cast(pl.Binary), hidden=pl.when(pl.col("text") != secret).then("text")
    )
    masked = Secrets([secret]).mask_rows(frame.head(2))
    assert masked.rows() == [("***", None, None, None, None), frame.row(1)]
    assert secret.encode() not in masked.write_ipc(None).getvalue()


def test_nor_in_the_keys_of_a_dict():
    masked = Secrets(["hunter2"]).mask_rows(pl.DataFrame({"a": [[{"hunter2": 1}]]}))
    assert b"hunter2" not in masked.write_ipc(None).getvalue()
