//! The fast pass alone: what it proves, why it gives up, and that it agrees with the precise pass.

mod agreement;
mod asynchronous;
mod global;
mod random;
mod reports;
mod routes;
mod shared;
mod traces;
mod values;
mod workloads;

use warpsift::{Case, Loader};
use warpsift_readers::Input;
use warpsift_sim::{Doubt, Options, first_doubt};

fn case_of(source: &str) -> Case {
    let cases = Loader::default().load_text(&Input::new("test.sift", source));
    cases.unwrap_or_else(|error| panic!("{error:?}\n{source}")).remove(0)
}

fn doubt_with(source: &str, options: &Options) -> Option<Doubt> {
    let mut case = case_of(source);
    let options = case.options(options);
    first_doubt(&mut case.job, &options).unwrap()
}

/// The source is proved when `bug` is false, and given up for this reason when it is true.
#[track_caller]
fn twins(doubt: Doubt, source: &str) {
    let outcome = |bug| doubt_with(&format!("option bug = {bug}\n{source}"), &Options::default());
    assert_eq!([outcome(false), outcome(true)], [None, Some(doubt)]);
}

fn contents(case: &Case) -> Vec<&[u8]> {
    case.job.buffers.iter().map(|buffer| &buffer.bytes[..]).collect()
}
