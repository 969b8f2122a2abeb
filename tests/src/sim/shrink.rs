//! Cuts a failing script down to the steps that matter.

use super::script::{Delivery, Script, Step};

/// The shortest script found that still `fails`.
pub(super) fn shrink(mut script: Script, fails: impl Fn(&Script) -> bool) -> Script {
    let attempt = |script: &mut Script, edit: &dyn Fn(&mut Vec<Step>)| {
        let mut candidate = script.clone();
        edit(&mut candidate.steps);
        fails(&candidate).then(|| *script = candidate).is_some()
    };
    for length in [32, 16, 8, 4, 2, 1, 1, 2, 1] {
        let mut at = 0;
        while at + length <= script.steps.len() {
            if !attempt(&mut script, &|steps| drop(steps.drain(at..at + length))) {
                at += length.div_ceil(2);
            }
        }
    }
    for at in 0..script.steps.len() {
        if let Step::Client(client, act, _) = script.steps[at] {
            attempt(&mut script, &|steps| steps[at] = Step::Client(client, act, Delivery::Plain));
        }
    }
    script
}
