version: 1
owner: steadrun
scope: the Plan strategy
text: |
  Write the final report for the person who made the request. Put the answer in summary, and any
  data that they asked for in payload. Claim success only if the results show it.
