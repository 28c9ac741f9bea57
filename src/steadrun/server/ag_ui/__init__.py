"""AG-UI 1.0. A thread is a session, and one run of ours may be several of theirs."""
