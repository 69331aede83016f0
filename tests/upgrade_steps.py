"""What a script sees of the last release's records and ours, after the upgrade steps."""

import collections
import math

RESOURCES = ("lock", "wait")
# These stood for every wait that had no kind of its own.
VAGUE_KINDS = ("condition", "park", "notification")
PARKING = "java.util.concurrent.locks.AbstractQueued"


def comparable(theirs, ours):
    """Both lists of records, in a form in which ours must have all that theirs has."""
    for old, new in zip(links(theirs), links(ours), strict=False):
        # A thread with no frame outside the JDK is placed at what it does, not at its parking.
        if old["frame"] and old["frame"]["class"].startswith(PARKING):
            old["frame"] = new["frame"] = None
    old_waits, new_waits = (of(it, *RESOURCES) for it in (theirs, ours))
    their_view = {"waits": [vague(it) or it for it in old_waits]}
    our_view = {"waits": [counterpart(it, new_waits) for it in old_waits]}
    for view, records in ((their_view, theirs), (our_view, ours)):
        view["tree"] = unfolded(of(records, "branch"))
        view["records"] = [it for it in records if it["type"] not in (*RESOURCES, "branch")]
    return their_view, our_view


def of(records, *types):
    return [it for it in records if it["type"] in types]


def links(records):
    return [link for finding in of(records, "finding") for link in finding["chain"]]


def vague(wait):
    """All that is kept of a wait that may now be known better, or None for any other."""
    return {"waiters": sorted(wait["waiters"])} if wait["kind"] in VAGUE_KINDS else None


def counterpart(wait, ours):
    """Ours for one of their waits, less the waiters that they left out."""
    if vague(wait):
        waiters = {thread for it in ours for thread in it["waiters"]}
        return {"waiters": sorted(waiters & set(wait["waiters"]))}
    for it in ours:
        if (it["kind"], it["address"]) == (wait["kind"], wait["address"]):
            return {**it, "waiters": [id for id in it["waiters"] if id in wait["waiters"]]}
    return None


def unfolded(branches):
    """What a tree says however it is folded: its root, and how many in each state are on a path."""
    totals, above = collections.Counter(), []
    for branch in branches:
        above[branch["depth"] :] = [branch]
        path = "/".join(it["kind"] for it in above)
        totals[f"{path} {branch['state']}"] += math.prod(it["count"] for it in above)
    fields = {field: True for branch in branches for field in branch}
    return {"root": branches[:1], "totals": sorted(totals.items()), "fields": fields}
