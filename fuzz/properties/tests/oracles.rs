//! The oracles held to one another on seeded programs. The crate's command runs more of them.

use warpsift::sim::Verdict;
use warpsift_properties::*;

fn passes(count: u64, property: &Property) -> Vec<Passed> {
    let (mut passed, mut failures) = (Vec::new(), Vec::new());
    for seed in 0..count {
        match property.check(&property.program(&seeded_bytes(seed))) {
            Ok(pass) => passed.push(pass),
            Err(problem) => failures.push(format!("seed {seed}: {problem}")),
        }
    }
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} failed; the shortest:\n{}",
        failures.len(),
        failures[..failures.len().min(4)].join("\n")
    );
    // A property says little unless many programs fall on each side of it.
    assert!(percent(&passed, |it| it.took_shortcut) >= 10);
    assert!(percent(&passed, |it| it.verdict == Verdict::Findings) >= 25);
    passed
}

fn percent(passed: &[Passed], wanted: fn(&Passed) -> bool) -> usize {
    passed.iter().filter(|it| wanted(it)).count() * 100 / passed.len()
}

#[test]
fn the_fast_pass_changes_no_verdict_or_value_of_kernels_with_barriers() {
    passes(2000, &KERNELS);
}

#[test]
fn nor_of_programs_that_synchronise_and_neither_does_the_number_of_jobs() {
    passes(300, &PROGRAMS);
}

#[test]
fn nor_of_random_protocols() {
    passes(1000, &PROTOCOLS);
}

#[test]
fn a_verdict_for_any_contents_holds_for_others() {
    passes(600, &CONTENTS);
}

#[test]
fn a_correct_relay_is_clean_and_a_broken_one_is_reported() {
    assert!(percent(&passes(1500, &RELAYS), |it| it.has_known_answer) >= 50);
}

#[test]
fn small_relays_agree_with_brute_force_and_the_axioms() {
    let passed = passes(300, &SMALL_RELAYS);
    assert!(percent(&passed, |it| it.met_brute_force) >= 60);
    assert!(percent(&passed, |it| it.met_axioms) >= 10);
}

#[test]
fn small_protocols_agree_with_brute_force_and_the_axioms() {
    let passed = passes(700, &SMALL_PROTOCOLS);
    assert!(percent(&passed, |it| it.met_brute_force) >= 60);
    assert!(percent(&passed, |it| it.met_axioms) >= 30);
}

#[test]
fn both_passes_and_the_analysis_agree_on_which_placements_race() {
    for seed in 0..500 {
        placement_agrees(&seeded_bytes(seed)).unwrap_or_else(|problem| panic!("{problem}"));
    }
}

#[test]
fn the_oracles_agree_where_they_once_did_not() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/disagreed");
    let disagreement = |entry: std::io::Result<std::fs::DirEntry>| {
        let program = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        SMALL_PROTOCOLS.check(&program).err()
    };
    let all = Vec::from_iter(std::fs::read_dir(folder).unwrap().filter_map(disagreement));
    assert!(all.is_empty(), "{}", all.join("\n"));
}
