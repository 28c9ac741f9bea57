version: 1
owner: steadrun
scope: knowledge
description: Plans a stage of mining.
instructions: |
  Plan the stage that you are given, from the project's facts. Choose only listed dimensions, and
  scale the numbers to the project's size. The stages deepMining and moduleMining need
  module_bindings, each with a real folder of the project and some of the chosen dimensions.
output: steadrun.knowledge.shapes:MiningPlan
budget: {rounds: 2}
