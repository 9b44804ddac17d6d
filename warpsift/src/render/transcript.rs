//! The text of several cases, one after another, and their total.

use warpsift_ir::counted;

use crate::Status;

#[derive(Default)]
pub struct Transcript {
    statuses: Vec<Status>,
    /// Whether the last text had several lines, and so needs a gap after it.
    needs_gap: bool,
}

impl Transcript {
    /// Counts a case whose text goes elsewhere.
    pub fn count(&mut self, status: Status) {
        self.statuses.push(status);
    }

    /// Counts a case, and gives its text with the gap that it needs.
    pub fn add(&mut self, status: Status, text: &str) -> String {
        let is_long = text.lines().nth(1).is_some();
        let follows = !self.statuses.is_empty() && (self.needs_gap || is_long);
        self.count(status);
        self.needs_gap = is_long;
        format!("{}{text}", if follows { "\n" } else { "" })
    }

    pub fn status(&self) -> Status {
        self.statuses.iter().copied().max().unwrap_or_default()
    }

    /// Such as "3 cases: 1 clean, 2 with findings", if there are several.
    pub fn total(&self) -> Option<String> {
        let all = [Status::Clean, Status::Findings, Status::Inconclusive, Status::Error];
        let parts = all.into_iter().filter_map(|status| {
            let count = self.statuses.iter().filter(|&&other| other == status).count();
            (count > 0).then(|| format!("{count} {}", status.words()))
        });
        let cases = counted(self.statuses.len() as u64, "case");
        (self.statuses.len() > 1).then(|| format!("{cases}: {}", Vec::from_iter(parts).join(", ")))
    }

    /// What follows the last case.
    pub fn ending(&self) -> String {
        self.total().map(|total| format!("\n{total}\n")).unwrap_or_default()
    }
}
