"""Prints the API's description, which the editor's types are made from."""

import json

from headrace.server.app import new_api

print(json.dumps(new_api().openapi()))
