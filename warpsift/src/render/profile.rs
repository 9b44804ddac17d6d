//! What `--profile` prints.

use warpsift_sim::{Profile, Spent};

use super::printable;

/// Template arguments make names far longer than this.
const LONGEST_NAME: usize = 60;

pub fn profile(profile: &Profile) -> String {
    let names =
        profile.kernels.iter().map(|name| String::from_iter(name.chars().take(LONGEST_NAME)));
    let spent = |(what, Spent { runs, time }): (&str, Spent)| match runs {
        0 => None,
        1 => Some(format!("{:.3} s in {what}", time.as_secs_f64())),
        _ => Some(format!("{:.3} s in {runs} runs of {what}", time.as_secs_f64())),
    };
    let passes = [
        ("the fast pass", profile.fast),
        ("the precise pass", profile.precise),
        ("the check of help", profile.help),
    ];
    let passes = Vec::from_iter(passes.into_iter().filter_map(spent));
    let passes = if passes.is_empty() { "not run".to_owned() } else { passes.join(", ") };
    let mut text = format!("profile: `{}`: {passes}\n", Vec::from_iter(names).join("`, `"));
    for (remark, at) in &profile.remarks {
        let place = at.as_ref().map(|at| format!(" ({}:{})", at.file, at.line));
        text += &format!("  {remark}{}\n", place.unwrap_or_default());
    }
    printable(&text).into_owned()
}
