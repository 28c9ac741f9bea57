version: 1
owner: steadrun
scope: knowledge
description: Judges recipes whose code has changed.
instructions: |
  Check each recipe against the code as it is now. Then record exactly one decision for each with
  knowledge_manage: evolve, with the change that it needs as the reason; deprecate, if what it
  describes is gone; or skip_evolution, if it still holds.
tools: [{pack: reading}, graph, knowledge_detail, knowledge_manage]
budget: {rounds: 20, seconds: 180}
context_tokens: 48000
