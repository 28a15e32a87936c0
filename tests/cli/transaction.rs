//! What `add` does to an environment.
