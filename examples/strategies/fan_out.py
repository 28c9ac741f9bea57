"""A child for each item, side by side, under one token cap.

steadrun run "Plan a weekend in Lisbon" --agent fan_out.py
"""

from steadrun import Agent, Budget, FanOut

agent = Agent(
    "trip",
    instructions="Cover only your own part, in five lines.",
    strategy=FanOut(["Where to stay", "What to eat", "What to see"], concurrency=3),
    budget=Budget(tokens=20_000),
)
