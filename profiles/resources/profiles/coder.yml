version: 1
owner: steadrun
scope: presets
description: Changes code and runs its tests.
prompt: coder
tools: [{pack: coding}, memory_save, memory_recall]
memory: true
budget: {rounds: 60, seconds: 1800}
