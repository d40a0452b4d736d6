//! Why work did not start or end, and what to do about it.
