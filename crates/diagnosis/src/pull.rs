//! Why an image cannot be had.
