//! A baseline: the findings that a project has today, so that only new ones fail its checks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use warpsift_ir::{InputError, counted};
use warpsift_readers::Input;
use warpsift_sim::{Kind, Known, Report};

use crate::files;

/// Raised if ids come to be worked out in another way.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File {
    warpsift_baseline: u32,
    findings: Vec<Entry>,
}

/// Only `id` and `directions` are read back. The rest is for whoever reviews the file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    #[serde(default)]
    at: Vec<String>,
    #[serde(default)]
    kind: Kind,
    id: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    directions: BTreeSet<String>,
}

/// One entry for each id, with the directions of all that have it.
fn merged(entries: impl IntoIterator<Item = Entry>) -> impl Iterator<Item = Entry> {
    let mut by_id = IndexMap::<String, Entry>::new();
    for mut entry in entries {
        let directions = std::mem::take(&mut entry.directions);
        by_id.entry(entry.id.clone()).or_insert(entry).directions.extend(directions);
    }
    by_id.into_values()
}

/// A file that has been read.
#[derive(Clone, Debug)]
pub struct BaselineFile {
    pub path: PathBuf,
    pub known: Known,
}

impl BaselineFile {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let Input { path: shown, text } = Input::open(path)?;
        let file: File = serde_json::from_str(&text)
            .map_err(|error| InputError::new(format!("{shown} is no baseline: {error}")))?;
        if file.warpsift_baseline != VERSION {
            return Err(InputError::new(format!("{shown} is from a later warpsift")));
        }
        let ids = BTreeMap::from_iter(merged(file.findings).map(|it| (it.id, it.directions)));
        Ok(BaselineFile { path: path.to_owned(), known: Known::These(Arc::new(ids)) })
    }
}

/// Gathers the findings of checks that were made under [`Known::All`].
pub struct Recorder {
    path: PathBuf,
    entries: BTreeSet<Entry>,
    is_complete: bool,
}

impl Recorder {
    /// Refuses at once a file that it would not replace.
    pub fn new(path: &Path) -> Result<Self, InputError> {
        files::check_early(path, files::Kind::Baseline)?;
        Ok(Recorder { path: path.to_owned(), entries: BTreeSet::new(), is_complete: true })
    }

    /// `None` stands for a case that could not be checked.
    pub fn add(&mut self, report: Option<&Report>) {
        self.is_complete &= report.is_some_and(|report| report.stopped.is_none());
        for note in report.iter().flat_map(|it| &it.notes).filter(|note| note.is_in_baseline()) {
            let at =
                note.places.iter().map(|it| format!("{}:{}", it.location.file, it.location.line));
            self.entries.extend(note.waived.clone().map(|it| Entry {
                at: at.collect(),
                kind: it.kind,
                id: it.id,
                directions: it.directions,
            }));
        }
    }

    /// Returns a line that says what was done. A part of the findings never replaces the whole.
    pub fn write(self) -> Result<String, InputError> {
        let shown = self.path.display();
        if !self.is_complete {
            return Ok(format!(
                "warpsift: {shown} was not written, since not everything was checked\n"
            ));
        }
        let findings = Vec::from_iter(merged(self.entries));
        let count = counted(findings.len() as u64, "finding");
        let text = serde_json::to_string_pretty(&File { warpsift_baseline: VERSION, findings });
        let text = text.expect("its keys are strings") + "\n";
        files::write(&self.path, files::Kind::Baseline, text.as_bytes())?;
        Ok(format!("warpsift: {shown} now has {count}\n"))
    }
}
