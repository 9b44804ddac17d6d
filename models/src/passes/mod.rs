//! Compiler passes that turn a false promise or a misplaced barrier into a wrong value.
