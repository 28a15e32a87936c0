//! Which file a requirement means.
