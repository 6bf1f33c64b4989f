//! A crash-safe reconciler and runtime for Crossplane providers.
