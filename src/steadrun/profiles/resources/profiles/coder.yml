version: 1
owner: steadrun
scope: presets
description: Changes code and runs its tests.
prompt: coder
tools: [{pack: coding}, graph, knowledge_prime, knowledge_search, knowledge_detail, memory_save, memory_recall, memory_forget]
memory: true
budget: {rounds: 60, seconds: 1800}
