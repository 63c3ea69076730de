from headrace.data.secrets import Secrets


def test_only_old_tokens_are_forgotten():
    secrets = Secrets(["password"])
    for number in range(1000):
        secrets.add_token(f"<token {number}>")
    secrets.add_token("password")
    assert len(secrets.values) <= 101
    assert secrets.mask("password <token 999> <token 960> <token 3>") == "*** *** *** <token 3>"
