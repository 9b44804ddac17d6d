//! Tells warpsift's earlier output from a user's own file.
//!
//! Each output is stamped, in an extended attribute, with its kind and a hash that an edit or a new
//! name voids. Copies, redirections and some file systems have no stamp, so the usual reports are
//! also known by their form. Nothing else is guessed at: a wrong "yes" would cost a file.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde_json::Value;

/// A larger file is not read to see whether it is a report.
const MOST_BYTES: u64 = 1 << 30;

const PART_OF_EVERY_PAGE: &str = "--order-fill:";
const PART_OF_EVERY_DRAWING: &str = "<marker id=\"fault-tip\"";
const REMARKS: [&str; 6] = ["error[", "error: ", "note[", "note: ", "warning: ", "help: "];
/// After the number of a line that some help changes.
const CHANGES: [char; 3] = ['+', '-', '~'];
const MARGINS: [&str; 5] = ["|", "= ", "--> ", "::: ", "..."];
const VERDICTS: [&str; 7] = [
    ": clean under all schedules, ",
    ": clean in a sample of ",
    ": inconclusive: stopped early",
    ": not checked",
    ", over all schedules",
    ", in a sample of ",
    " before the check stopped",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// In any format, pages, drawings and dumps included.
    Report,
    /// Code, which a user may go on to treat as a source.
    Repair,
    Baseline,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Kind::Report => "report",
            Kind::Repair => "repair",
            Kind::Baseline => "baseline",
        }
    }
}

/// Whether nothing of the user's would be lost if `new` took the file's place.
pub fn is_expendable(path: &Path, kind: Kind, new: &[u8]) -> io::Result<bool> {
    let old = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        Ok(file) if file.len() > MOST_BYTES => return Ok(false),
        _ => std::fs::read(path)?,
    };
    Ok(old.is_empty()
        || old == new
        || attribute::get(path).is_some_and(|stamp| stamp == stamp_of(path, kind, &old).as_bytes())
        || kind == Kind::Report && str::from_utf8(&old).is_ok_and(has_form_of_report)
        || kind == Kind::Baseline && has_form_of_baseline(&old))
}

/// `path` is where the file will be put.
pub fn stamp(file: &File, path: &Path, kind: Kind, bytes: &[u8]) {
    attribute::set(file, stamp_of(path, kind, bytes).as_bytes());
}

fn stamp_of(path: &Path, kind: Kind, bytes: &[u8]) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(path.file_name().unwrap_or_default().as_encoded_bytes());
    hasher.write(bytes);
    format!("{} {:016x}", kind.name(), hasher.finish())
}

fn has_form_of_baseline(bytes: &[u8]) -> bool {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice::<Value>(json)
        .is_ok_and(|it| it["warpsift_baseline"].is_number() && it["findings"].is_array())
}

fn has_form_of_report(text: &str) -> bool {
    let is_json = |line| serde_json::from_str(line).is_ok_and(|value| is_record(&value));
    let is_between = |start, end| text.starts_with(start) && text.trim_end().ends_with(end);
    text.lines().all(is_json)
        || is_between("<!doctype html>", "</html>") && text.contains(PART_OF_EVERY_PAGE)
        || is_between("<svg ", "</svg>") && text.contains(PART_OF_EVERY_DRAWING)
        || is_text_of_check(text)
}

/// Every line counts, since a source or a log may quote a report, and a user may annotate one.
fn is_text_of_check(text: &str) -> bool {
    let is_verdict = |line: &str| VERDICTS.iter().any(|verdict| line.contains(verdict));
    let is_remark = |line: &str| REMARKS.iter().any(|opening| line.starts_with(opening));
    let is_tally =
        |line: &str| line.split_once(" cases: ").is_some_and(|it| it.0.parse::<u64>().is_ok());
    let is_below_remark = |line: &str| {
        let past_gutter = line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit());
        let is_numbered = line.trim_start().starts_with(|c: char| c.is_ascii_digit());
        line.is_empty()
            || is_numbered && past_gutter.starts_with(CHANGES)
            || MARGINS.iter().any(|margin| past_gutter.starts_with(margin))
    };
    let is_ours =
        |line| is_remark(line) || is_below_remark(line) || is_verdict(line) || is_tally(line);
    text.lines().all(is_ours)
        && text.lines().next().is_some_and(|first| is_remark(first) || is_verdict(first))
        && text.lines().next_back().is_some_and(|last| is_verdict(last) || is_tally(last))
}

/// A SARIF log of ours, a case's line, or a shard's.
fn is_record(value: &Value) -> bool {
    let is_ours = |run: &Value| run["tool"]["driver"]["name"] == "warpsift";
    value["runs"].as_array().is_some_and(|runs| matches!(&runs[..], [run] if is_ours(run)))
        || value["file"].is_string() && value["coverage"].is_string()
        || value["shard"]["run"].is_string() && value["shard"]["position"].is_number()
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
mod attribute {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr};

    const NAME: &str = "user.warpsift";

    pub fn get(path: &super::Path) -> Option<Vec<u8>> {
        let mut value = [0; 64];
        getxattr(path, NAME, &mut value).ok().map(|length| value[..length].to_vec())
    }

    /// Not every file system has attributes, and the file is whole without one.
    pub fn set(file: &super::File, value: &[u8]) {
        let _ = fsetxattr(file, NAME, value, XattrFlags::empty());
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
mod attribute {
    pub fn get(_: &super::Path) -> Option<Vec<u8>> {
        None
    }

    pub fn set(_: &super::File, _: &[u8]) {}
}
