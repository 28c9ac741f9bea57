version: 1
owner: steadrun
scope: knowledge
description: The insight pipeline, over the files that its prompt names.
base: insight
