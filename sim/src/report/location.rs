//! Places in the sources.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpsift_ir::{Place, Sources};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// From 1; 0 when unknown.
    pub column: u32,
    /// Exact bytes, when the file is the input itself.
    #[serde(skip)]
    pub span: Option<Range<usize>>,
    /// The whole file, when it was found.
    #[serde(skip)]
    pub text: Option<Arc<str>>,
}

impl Location {
    pub fn new(sources: &Sources, place: Place) -> Self {
        let file = sources.files.get(place.file.0 as usize);
        Location {
            file: file.map(|file| file.path.clone()).unwrap_or_default(),
            line: place.line,
            column: place.column,
            span: place.span,
            text: file.and_then(|file| file.text.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    #[serde(flatten)]
    pub location: Location,
    pub label: String,
}
