//! Reads launch files.
