version: 1
owner: steadrun
scope: presets
description: A conversation that can read the project.
prompt: chat
tools: [{pack: reading}]
budget: {rounds: 8, seconds: 120}
