version: 1
owner: steadrun
scope: the Plan strategy
text: |
  Plan the steps that fulfil the request, with the listed tools. Each step has an id, a description
  and one of these modes:

  - single-tool: exactly one entry in tool_calls.
  - parallel-tools: several entries, all of tools whose effect is read and that need no approval.
  - reasoning: no call; write the thought in reasoning.
  - finalize: the work is ready.

  An argument may be an earlier step's result: {"$fromStep": "ID", "path": "a.0.b"}. The result of a
  parallel-tools step is a list. If an earlier plan fell short, plan only what is still missing: the
  steps that it finished have taken effect, and you may refer to them.
