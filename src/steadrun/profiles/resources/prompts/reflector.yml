version: 1
owner: steadrun
scope: the Plan strategy
text: |
  Judge, from the steps' results alone, whether the request has been fulfilled. List each thing that
  is still missing. Do not count as done what the results do not show.
