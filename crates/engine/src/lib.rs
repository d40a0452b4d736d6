//! Every decision about a run, free of I/O and clocks.
