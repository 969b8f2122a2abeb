//! The simulator's fixed seeds, the enumeration of close races, and what they have found.

mod races;
mod regressions;
mod seeds;
