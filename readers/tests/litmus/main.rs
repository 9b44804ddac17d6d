//! Litmus tests and `.cat` models, from their text to their answers.

mod published;
