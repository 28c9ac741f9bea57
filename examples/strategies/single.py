"""One loop, which may hand work to another agent as a tool.

steadrun run "Write a paragraph on what this project does" --agent single.py
"""

from steadrun import Agent, Budget

researcher = Agent(
    "researcher",
    instructions="Find facts in the project's files, and cite them.",
    tools=["code_search", "code_read", "code_structure"],
)
writer = Agent(
    "writer",
    instructions="Write clearly. Ask the researcher for every fact.",
    tools=[researcher.as_tool()],
    budget=Budget(tokens=100_000),
)
