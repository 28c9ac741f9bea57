"""Starting a child: its share of the funds, its profile and its first event."""

from steadrun.events.profile import Profile
from steadrun.events.request import Preamble
from steadrun.events.run import Lineage, RunStarted
from steadrun.events.spending import Budget, Cost
from steadrun.events.strategies import SingleSpec
from steadrun.events.tree import ChildStarted, Role
from steadrun.kernel.commands import Note
from steadrun.kernel.funds import closing_price, funds_of, overhead, price
from steadrun.projections.state import RunState

USEFUL_REPLY = 256


def start_child(
    state: RunState,
    key: str,
    part: str | None,
    prompt: str,
    *,
    ways: int,
    budget: Budget | None = None,
    role: Role | None = None,
    follows: str | None = None,
    call: str | None = None,
    speaks: bool = False,
    case: int | None = None,
) -> Note:
    """`ways` is how many, this child included, are yet to share the funds."""
    profile = _profile(state, part, role)
    funds = funds_of(state).share(
        ways, at_least=useful_grant(profile, prompt, 0 if call else _history_size(state))
    )
    started = ChildStarted(
        number=len(state.children) + 1,
        key=key,
        part=part,
        prompt=prompt,
        budget=funds.capping(budget or profile.budget),
        role=role,
        follows=None if follows is None else state.children[follows].started.number,
        call=call,
        speaks=speaks and state.kernel >= 2,
        case=case,
    )
    return Note(started)


def can_fund(state: RunState, part: str | None, prompt: str) -> bool:
    if not state.profile.budget.is_capped:
        return True
    return funds_of(state).covers(
        useful_grant(_profile(state, part, None), prompt, _history_size(state))
    )


def _history_size(state: RunState) -> int:
    """A strategy's children read the conversation that their parent continues."""
    started = state.setup.started
    has_one = state.kernel >= 2 and (started.follows or started.preface)
    return state.context.size if has_one else 0


def useful_grant(profile: Profile, prompt: str, history: int) -> Cost:
    """Return what lets a child answer. Equal shares below that would all be wasted."""
    reading = Preamble.of(profile).size + len(prompt.encode()) + overhead(profile) + history
    first_call = price(profile, reading, USEFUL_REPLY)
    # With tools, its first reply may be a call, and it needs another to say what it found.
    return first_call + closing_price(profile, reading) if profile.tools else first_call


def first_event(state: RunState, child: ChildStarted) -> RunStarted:
    """`state` is the parent's."""
    parent, above = state.setup.started, state.setup.started.lineage
    path, continues = state.setup.path, state.kernel >= 2 and not (child.call or child.follows)
    earlier = (c.run_id for c in state.children.values() if c.started.number == child.follows)
    inherits = child.part is None and child.role is None
    return RunStarted(
        prompt=child.prompt,
        profile=_profile(state, child.part, child.role).model_copy(update={"budget": child.budget}),
        origin=state.setup.origin,
        kernel=state.kernel,
        follows=parent.follows if continues else next(earlier, None),
        preface=parent.preface if continues else (),
        attachments=() if child.call or child.follows else parent.attachments,
        lineage=Lineage(
            parent=state.run_id,
            root=state.root_id,
            depth=above.depth + 1 if above else 1,
            path=path if child.part is None else (*path, child.part),
            writes_need_approval=state.setup.writes_need_approval,
            restored=state.setup.restored is not None,
            session=parent.tree_session,
            gated=state.is_private,
            speaks=child.speaks and (above is None or above.speaks),
        ),
        skill=parent.skill if inherits else None,
        sender=parent.sender,
        namespace=parent.namespace,
        approval_seconds=parent.approval_seconds,
        variables=parent.variables,
        tags=parent.tags,
        evaluation=parent.evaluation,
        recording=state.setup.recording,
    )


def _profile(state: RunState, part: str | None, role: Role | None) -> Profile:
    given = state.setup.speaking
    if part is None and given.is_workflow and role is None:
        return given
    if part is None:
        parts = {spec.part: given.parts[spec.part] for spec in given.tools if spec.part}
        profile = given.model_copy(
            update={"strategy": SingleSpec(), "parts": parts, "gated": False}
        )
    else:
        profile = given.parts[part]
    if role is None:
        return profile
    narrowed = {
        "strategy": SingleSpec(),
        "parts": {},
        "skills": (),
        "gated": False,
        "policies": tuple(
            policy for policy in profile.policies if {"call", "decision"} & {*policy.moments}
        ),
        "tools": tuple(spec for spec in profile.tools if spec.name in role.tools),
        "instructions": profile.instructions if role.instructions is None else role.instructions,
        "output": role.output or profile.output,
    }
    return profile.model_copy(update=narrowed)
