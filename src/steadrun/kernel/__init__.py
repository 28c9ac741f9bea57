"""Pure decisions: no clock, network, disk or Ray."""
