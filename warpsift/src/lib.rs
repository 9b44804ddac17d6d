//! A deterministic GPU memory-model simulator.
