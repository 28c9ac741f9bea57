version: 1
owner: steadrun
scope: knowledge
description: Explores one batch of recipes, then states their relations.
strategy:
  kind: pipeline
  stages:
    - name: explore
      instructions: Find out from the code how the listed recipes relate. Note each relation with the lines that show it.
      tools: [{pack: reading}, graph, knowledge_detail]
      budget: {rounds: 20}
    - {name: synthesize, agent: relation-synthesis}
