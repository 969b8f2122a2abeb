//! The gateway's part of a run: its config files, the simulator's own reading of them, and its seeds.

pub mod generate;
pub(super) mod goods;
pub(super) mod plan;
pub(super) mod record;
pub(super) mod rules;
