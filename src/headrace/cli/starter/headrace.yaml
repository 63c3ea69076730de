# yaml-language-server: $schema=.schemas/project.json
# This file makes its folder a project, whose flows share these parameters and one history.
headrace: 1
parameters: {}
parameter_sets: {}
