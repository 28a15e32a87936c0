//! Enforcing GPU targets.
