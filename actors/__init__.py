"""The run actor, the supervisor and the provider actor: plain async classes in thin Ray shells."""
