version: 1
owner: steadrun
scope: knowledge
description: Analyses code, and turns what passes the quality gate into recipes.
prompt: analyst
budget: {rounds: 24, seconds: 480}
context_tokens: 48000
strategy:
  kind: pipeline
  stages:
    - name: analyze
      phases: analyst
      tools: [{pack: reading}, graph, evidence, knowledge_search, memory_note_finding, memory_get_previous_evidence]
      retry_budget: {rounds: 24, seconds: 480}
      gate: steadrun.knowledge.gates:candidate_quality
    - name: produce
      phases: generator
      instructions: |
        You turn an analysis into recipes that a programmer can act on. Submit one for each
        finding with knowledge_submit, and give that finding's sources as reasoning.sources. Copy
        any core_code exactly from the cited lines. Add nothing that the evidence does not show.
      tools: [knowledge_submit, knowledge_search, evidence, memory_recall, meta_output]
      budget: {rounds: 24, seconds: 900}
      gate: steadrun.knowledge.gates:rejections
