version: 1
owner: steadrun
scope: knowledge
description: The insight pipeline for each module. `steadrun mine` supplies the items.
strategy: {kind: fan_out, agent: insight, items: ["Module: the whole project."]}
