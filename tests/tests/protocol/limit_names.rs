//! The manual and the refusals call each limit what the table of `Limits` calls it.

use std::collections::BTreeSet;

use mcploop_core::Limits;

use crate::sources::core_source;

fn limit_names() -> BTreeSet<&'static str> {
    let mut limits = Limits::default();
    let mut names: BTreeSet<_> = limits.amounts_mut().map(|(name, ..)| name).collect();
    names.extend(limits.durations_mut().map(|(name, ..)| name));
    names
}

#[test]
fn the_manual_has_a_row_for_every_limit_and_no_other() {
    let rows = include_str!("../../../docs/limits.md").lines();
    let fields = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    assert_eq!(fields.collect::<BTreeSet<_>>(), limit_names());
}

#[test]
fn every_refusal_names_a_limit_that_exists() {
    let core = core_source("");
    let calls = ["::overloaded(", "::past_limit(", "::past_size(", "::refuse(431"];
    let named: BTreeSet<_> = (calls.iter().flat_map(|call| core.split(call).skip(1)))
        .filter_map(|rest| rest.split(')').next()?.split('"').nth(1))
        .collect();
    assert!(named.contains("head_bytes") && named.contains("total_bytes"), "{named:?}");
    // These are fields of `BridgeConfig`.
    let mut known = BTreeSet::from(["max_children", "pool_size", "queue_timeout"]);
    known.extend(limit_names());
    assert!(named.is_subset(&known), "{:?}", named.difference(&known).collect::<Vec<_>>());
}
