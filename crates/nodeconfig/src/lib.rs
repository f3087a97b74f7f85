//! Forebay's NodeConfig controller and node agent.
