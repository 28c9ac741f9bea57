version: 1
owner: steadrun
scope: knowledge
description: States the relations that an exploration found.
instructions: List the relations that the notes support, by the recipes' ids, each with its evidence. Invent none.
output: steadrun.knowledge.shapes:RelationList
budget: {rounds: 2}
