//! Runs a range of the simulator's seeds, or replays one.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::process::ExitCode;
use std::time::Instant;

use mcploop_tests::sim;

const USAGE: &str = "\
usage: sim FIRST..END             run these seeds, and report those that fail
       sim FIRST..END --digests   print a hash of each seed's trace, to compare two builds
       sim SEED                   replay one seed with a trace, cut down to what matters if it fails
       sim SEED --full            replay every step of it";

/// A range stops after this many failures.
const MOST_FAILURES: usize = 20;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let range = |text: &str| {
        text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?))
    };
    let is_sound = match &arguments[..] {
        [seeds] if let Some(seeds) = range(seeds) => sweep(seeds),
        [seeds, flag]
            if flag == "--digests"
                && let Some(seeds) = range(seeds) =>
        {
            print_digests(seeds);
            true
        }
        [seed] if let Ok(seed) = seed.parse() => replay(seed, false),
        [seed, flag]
            if flag == "--full"
                && let Ok(seed) = seed.parse() =>
        {
            replay(seed, true)
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn sweep(seeds: std::ops::Range<u64>) -> bool {
    let (started, mut runs, mut failures) = (Instant::now(), 0u64, Vec::new());
    let mut reached = BTreeMap::<_, u64>::new();
    for seed in seeds {
        runs += 1;
        match sim::run(&sim::script_of(seed)) {
            Ok(coverage) => coverage
                .situations()
                .for_each(|situation| *reached.entry(situation).or_default() += 1),
            Err(violation) => {
                println!("seed {seed}: {violation}");
                failures.push(seed);
                if failures.len() == MOST_FAILURES {
                    break;
                }
            }
        }
    }
    for (situation, runs) in reached {
        println!("{runs:>9} {situation}");
    }
    println!("{runs} runs, {} failed, in {:.1?}", failures.len(), started.elapsed());
    if let Some(seed) = failures.first() {
        println!("replay with: cargo run -p mcploop-tests --bin sim -- {seed}");
    }
    failures.is_empty()
}

fn print_digests(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut hasher = DefaultHasher::new();
        hasher.write(sim::trace(&sim::script_of(seed)).as_bytes());
        println!("{seed} {:016x}", hasher.finish());
    }
}

fn replay(seed: u64, is_full: bool) -> bool {
    let script = sim::script_of(seed);
    let is_sound = sim::run(&script).is_ok();
    print!("{}", sim::trace(&if is_sound || is_full { script } else { sim::shrink(&script) }));
    is_sound
}
