//! What a kind of finding or a class of note means, with a smallest example and its fix.

use warpsift_ir::{InputError, NoteClass};
use warpsift_scenarios::Repair;
use warpsift_sim::{Kind, Options, Report};

use super::{expect_as, only_case, paragraphs, program};
use crate::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Finding(Kind),
    Note(NoteClass),
}

pub struct Explanation {
    pub topic: Topic,
    /// The first is one sentence.
    pub paragraphs: Vec<String>,
    pub example: Repair,
}

impl Topic {
    pub fn all() -> impl Iterator<Item = Topic> {
        let notes = NoteClass::ALL.iter().copied().map(Topic::Note);
        Kind::ALL.iter().copied().map(Topic::Finding).chain(notes)
    }

    pub fn name(self) -> &'static str {
        match self {
            Topic::Finding(kind) => kind.name(),
            Topic::Note(class) => class.name(),
        }
    }

    pub fn named(name: &str) -> Result<Topic, InputError> {
        Topic::all().find(|topic| topic.name() == name).ok_or_else(|| {
            InputError::new(format!("no finding or note is called `{name}`"))
                .with_help("`warpsift explain` lists them")
                .suggesting(name, Topic::all().map(Topic::name))
        })
    }

    pub fn explanation(self) -> Explanation {
        let example = Repair::find(&format!("explanations/{}", self.name()));
        let example = example.expect("every kind and class has an example");
        let mut paragraphs = paragraphs(example.text);
        if let Topic::Note(class) = self {
            let (first, rest) = class.summary().split_at(1);
            paragraphs.insert(0, format!("{}{rest}.", first.to_uppercase()));
            let name = class.name();
            paragraphs.push(format!("`--deny {name}` or `--strict` makes it a finding."));
        }
        Explanation { topic: self, paragraphs, example }
    }
}

impl Explanation {
    /// Checks the example and its fix. A note's class is denied, since some pass in silence.
    pub fn check(&self, options: &Options) -> Result<[Report; 2], InputError> {
        let read = |text: String| only_case(&Input::new("example.sift", &program(&text)));
        let (mut faulty, mut fixed) = (read(self.example.faulty())?, read(self.example.fixed())?);
        let mut options = options.clone();
        if let Topic::Note(class) = self.topic {
            options.note_policy.denied.push(class);
        }
        let after = fixed.check(&options).result?;
        if self.topic == Topic::Finding(Kind::WrongOutput) {
            expect_as(&mut faulty, &fixed, &["out"]).map_err(InputError::new)?;
        }
        let before = faulty.diagnose(&options).result?;
        if self.topic != Topic::Note(NoteClass::UnwrittenOutput) {
            return Ok([before, after]);
        }
        // A scenario has no host, so one is taken to copy its buffer.
        Ok([(faulty, before), (fixed, after)].map(|(case, report)| {
            let out = &case.job.buffers[0];
            let unwritten = out.unwritten.as_ref().map_or(0, |bits| bits.count_ones());
            warpsift_device::unwritten::of_copy(out, unwritten, &options.note_policy)
                .unwrap_or(report)
        }))
    }
}
