//! Axiomatic models in the `.cat` language.
