//! Prints the outcomes of a check one by one, in any format, and adds up their status.
//!
//! A whole run and a merge of its shards both print through here, which is why they agree.

use warpsift_ir::InputError;

use super::flags::Format;
use super::{Output, Status};
use crate::render::{self, Record, Transcript};

pub struct Printer {
    format: Format,
    output: Output,
    transcript: Transcript,
    /// SARIF is one document, printed at the end.
    held: Vec<Record>,
}

impl Printer {
    pub fn new(format: Format, output: Output) -> Self {
        Printer { format, output, transcript: Transcript::default(), held: Vec::new() }
    }

    /// `text` is called only when the format is text. An error's text goes to stderr.
    pub fn print(
        &mut self,
        record: Record,
        text: impl FnOnce() -> String,
    ) -> Result<(), InputError> {
        let status = Status::from(&record);
        match self.format {
            Format::Json => self.output.write_json(&record)?,
            Format::Sarif => self.held.push(record),
            Format::Text if status == Status::Error => self.output.write_error(&text())?,
            Format::Text => return self.output.write(&self.transcript.add(status, &text())),
        }
        self.transcript.count(status);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Status, InputError> {
        match self.format {
            Format::Sarif => self.output.write(&render::sarif(&self.held))?,
            Format::Text => self.output.write(&self.transcript.ending())?,
            Format::Json => {}
        }
        self.output.finish()?;
        Ok(self.transcript.status())
    }
}
