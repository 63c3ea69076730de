"""Prints a server's flows, if it has the editor: python ask_server.py URL NAME PASSWORD."""

import sys

import httpx2

url, name, password = sys.argv[1:]
with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
    assert "/assets/" in client.get("/").text, client.get("/").text
    token = client.post("/api/token", data={"grant_type": "password", "username": name, "password": password}).json()
    print(client.get("/api/flows", headers={"Authorization": f"Bearer {token['access_token']}"}).text)
