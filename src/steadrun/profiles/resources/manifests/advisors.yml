version: 1
owner: steadrun
scope: flow preflight and design
description: Small choices for the lite model. Below its threshold of confidence, the rules choose.
ending: Reply in JSON with your choice, and your confidence in it from 0 to 1.
advisors:
  output-contract:
    threshold: 0.55
    instructions: >-
      Choose the form that the result of the request should take: json for data with named fields,
      list for several items, text for anything else.
  task-type:
    threshold: 0.55
    instructions: Choose the kind of work that the request asks for.
  template:
    threshold: 0.55
    instructions: Choose the template that does all of the request, or generic if none does.
  delegation:
    threshold: 0.6
    instructions: >-
      Choose who can do the task: model if it only reads and writes text that it is given, block if
      it must fetch, send or change anything in the world.
