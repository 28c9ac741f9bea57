version: 1
owner: steadrun
scope: the prompt lab
description: The lab's defaults, its prompts, and when --auto stops or warns.
defaults: {mode: run, skill: flow-designer}
output: output/labs
auto:
  stop: [not-fulfilled]
  warn: [uncertain, partial, synthetic_sample, reconstructed_snapshots]
review: >-
  Review this run of a skill that builds flows. Judge only from the record. Say what went well, what
  did not, what to change, and the one thing that the next prompt should focus on. Write in {language}.
synthesis: >-
  Write the prompt for the next run: guidance for whoever plans the flow's steps and writes their
  prompts. Name any step to add, drop or connect otherwise. Keep the
  requirement, and work in the review and the user's feedback, which outranks it. Write in {language}.
