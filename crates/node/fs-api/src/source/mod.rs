//! One mount's address and options, validated without reading any Secret.
