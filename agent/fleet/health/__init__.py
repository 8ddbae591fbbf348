"""The state of a whole fleet, for the aggregator's metrics and for each Pool's status."""
