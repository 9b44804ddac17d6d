//! What an `expect` line claims. Whoever runs the case judges it.

use std::ops::Range;

use warpsift_ir::NoteClass;

#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    Clean,
    /// The target cannot run a launch.
    Refused,
    Finding {
        kind: Written,
        /// `RAW`, `WAR` or `WAW`.
        hazard: Option<&'static str>,
        /// Whether its witness must show a changed value, or must not.
        stale: Option<bool>,
        /// Each holds one of its accesses.
        at: Vec<Label>,
        facts: Vec<(Fact, Written)>,
    },
    /// This finding may be there, or not.
    Maybe(Box<Expect>),
    /// The finding shows in each of the first few schedules, or in only some of them.
    InSchedules {
        finding: Box<Expect>,
        is_in_all: bool,
    },
    /// No run comes to an access or a barrier there.
    Unreached(Label),
    /// No finding of this kind, even as a consequence.
    No(Written),
    Note(NoteClass),
    /// Clean with and without the labelled synchronisation.
    Redundant(Label),
    /// Clean with it, and not without.
    Needed(Label),
    /// Clean by default, and this when strict.
    Strict(Box<Expect>),
    Either(Vec<Expect>),
}

/// What is said of a finding as `NAME=VALUE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    Cause,
    Effect,
    Reads,
}

impl Fact {
    pub(crate) const ALL: [(&str, Fact); 3] =
        [("cause", Fact::Cause), ("effect", Fact::Effect), ("reads", Fact::Reads)];
}

/// A word, and where it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub text: String,
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub name: Written,
    /// The statements that carry it.
    pub statements: Vec<Range<usize>>,
}

impl Label {
    pub fn covers(&self, offset: usize) -> bool {
        self.statements.iter().any(|statement| statement.contains(&offset))
    }
}

impl Expect {
    pub(super) fn labels_mut(&mut self) -> Vec<&mut Label> {
        match self {
            Expect::Finding { at, .. } => at.iter_mut().collect(),
            Expect::Redundant(label) | Expect::Needed(label) | Expect::Unreached(label) => {
                vec![label]
            }
            Expect::Strict(inner)
            | Expect::Maybe(inner)
            | Expect::InSchedules { finding: inner, .. } => inner.labels_mut(),
            Expect::Either(choices) => choices.iter_mut().flat_map(Expect::labels_mut).collect(),
            Expect::Clean | Expect::Refused | Expect::No(_) | Expect::Note(_) => Vec::new(),
        }
    }
}

/// As it is written in a scenario.
impl std::fmt::Display for Expect {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Expect::Clean => write!(f, "clean"),
            Expect::Refused => write!(f, "refused"),
            Expect::Finding { kind, hazard, stale, at, facts } => {
                let value = stale.map(|stale| if stale { "stale" } else { "fresh" });
                let labels = at.iter().map(|label| label.name.text.as_str());
                let facts = facts
                    .iter()
                    .map(|(fact, it)| format!("{}={}", Fact::ALL[*fact as usize].0, it.text));
                let words = hazard.iter().copied().chain(value).chain(labels).map(str::to_owned);
                let details = Vec::from_iter(words.chain(facts));
                match details.is_empty() {
                    true => write!(f, "{}", kind.text),
                    false => write!(f, "{}({})", kind.text, details.join(", ")),
                }
            }
            Expect::Maybe(inner) => write!(f, "maybe {inner}"),
            Expect::InSchedules { finding, is_in_all: true } => {
                write!(f, "{finding} in every schedule")
            }
            Expect::InSchedules { finding, .. } => write!(f, "{finding} in some schedules"),
            Expect::Unreached(label) => write!(f, "unreached {}", label.name.text),
            Expect::No(kind) => write!(f, "no {}", kind.text),
            Expect::Note(class) => write!(f, "note({})", class.name()),
            Expect::Redundant(label) => write!(f, "redundant {}", label.name.text),
            Expect::Needed(label) => write!(f, "needed {}", label.name.text),
            Expect::Strict(inner) => write!(f, "strict {inner}"),
            Expect::Either(choices) => {
                let choices: Vec<String> = choices.iter().map(Expect::to_string).collect();
                write!(f, "{}", choices.join(" or "))
            }
        }
    }
}
