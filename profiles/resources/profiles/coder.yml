version: 1
owner: steadrun
scope: presets
description: Changes code and runs its tests.
prompt: coder
tools: [{pack: coding}]
budget: {rounds: 60, seconds: 1800}
