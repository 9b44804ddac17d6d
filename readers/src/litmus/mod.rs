//! Reads litmus tests.
