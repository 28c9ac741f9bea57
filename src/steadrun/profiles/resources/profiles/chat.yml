version: 1
owner: steadrun
scope: presets
description: A conversation that can read the project, and remembers.
prompt: chat
tools: [{pack: reading}, graph, knowledge_search, knowledge_detail, memory]
memory: true
budget: {rounds: 8, seconds: 120}
