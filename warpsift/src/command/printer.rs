//! Prints the outcomes of a check one by one, in any format, and adds up their status.
//!
//! A whole run and a merge of its shards both print through here, which is why they agree.

use warpsift_ir::InputError;
use warpsift_readers::launch::counted;

use super::flags::Format;
use super::{Output, Status};
use crate::render::{self, Body, Record};

pub struct Printer {
    format: Format,
    output: Output,
    statuses: Vec<Status>,
    /// SARIF is one document, printed at the end.
    held: Vec<Record>,
    /// Whether the last text printed had several lines, and so needs a gap after it.
    needs_gap: bool,
}

impl From<&Record> for Status {
    fn from(record: &Record) -> Self {
        match &record.body {
            Body::Report(report) => report.verdict.into(),
            Body::Failure(_) => Status::Error,
        }
    }
}

impl Printer {
    pub fn new(format: Format, output: Output) -> Self {
        Printer { format, output, statuses: Vec::new(), held: Vec::new(), needs_gap: false }
    }

    /// `text` is called only when the format is text. An error's text goes to stderr.
    pub fn print(
        &mut self,
        record: Record,
        text: impl FnOnce() -> String,
    ) -> Result<(), InputError> {
        let status = Status::from(&record);
        self.statuses.push(status);
        match self.format {
            Format::Json => self.output.write_json(&record)?,
            Format::Sarif => self.held.push(record),
            Format::Text if status == Status::Error => self.output.write_error(&text())?,
            Format::Text => {
                let text = text();
                let is_long = text.lines().nth(1).is_some();
                let follows = self.statuses.len() > 1 && (self.needs_gap || is_long);
                self.needs_gap = is_long;
                self.output.write(&format!("{}{text}", if follows { "\n" } else { "" }))?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Status, InputError> {
        match self.format {
            Format::Sarif => self.output.write(&render::sarif(&self.held))?,
            Format::Text if self.statuses.len() > 1 => self.output.write(&self.tally())?,
            Format::Text | Format::Json => {}
        }
        self.output.finish()?;
        Ok(self.statuses.into_iter().max().unwrap_or_default())
    }

    fn tally(&self) -> String {
        let words = [
            (Status::Clean, "clean"),
            (Status::Findings, "with findings"),
            (Status::Inconclusive, "inconclusive"),
            (Status::Error, "not checked"),
        ];
        let parts = words.into_iter().filter_map(|(status, word)| {
            let count = self.statuses.iter().filter(|&&other| other == status).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        let cases = counted(self.statuses.len() as u64, "case");
        format!("\n{cases}: {}\n", Vec::from_iter(parts).join(", "))
    }
}
