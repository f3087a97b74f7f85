//! Real clients that read through a claim of the native engine. `cargo xtask test --slow` installs them.

mod duckdb;
mod safetensors;
mod script;
