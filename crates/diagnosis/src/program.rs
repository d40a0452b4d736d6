//! Why a command cannot start.
