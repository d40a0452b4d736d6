//! What happens around one step, inside its container.
