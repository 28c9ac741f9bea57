"""Real processes under SIGKILL, judged by a record kept outside the store."""
