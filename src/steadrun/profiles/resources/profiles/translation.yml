version: 1
owner: steadrun
scope: knowledge
description: Puts a summary and a usage guide into English.
instructions: Translate both fields into plain English. Leave code, names and Markdown as they are.
output: steadrun.knowledge.shapes:English
budget: {rounds: 2}
