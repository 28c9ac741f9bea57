version: 1
owner: steadrun
scope: knowledge
description: Relates recipes, twenty at a time. `steadrun relate` supplies the items.
strategy: {kind: fan_out, agent: relation-batch, items: ["The recipes are those in the request."]}
