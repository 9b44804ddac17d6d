//! SARIF 2.1.0, for code scanning.
//!
//! Findings and notes are results. Bad input and an early stop are notifications of the run, since
//! they say nothing about the kernel.

use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpsift_ir::NoteClass;
use warpsift_sim::{Finding, Kind, Location, Note, Participant, Report, TextEdit, WaivedBy};

use super::text::{effect, headline, missing, primary_access};
use super::{Body, Record};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// The rule of a finding that the user let pass.
const ALLOWED: &str = "allowed";

/// One log with one run.
pub fn sarif(records: &[Record]) -> String {
    let results: Vec<Value> = records.iter().flat_map(results).collect();
    let used: IndexSet<&str> =
        results.iter().filter_map(|found| found["ruleId"].as_str()).collect();
    let rule = |id| json!({ "id": id, "shortDescription": { "text": description(id) } });
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "warpsift",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(used.into_iter().map(rule)),
            } },
            "invocations": [{
                "executionSuccessful": records.iter().all(|r| matches!(r.body, Body::Report(_))),
                "toolExecutionNotifications": Vec::from_iter(records.iter().filter_map(notification)),
            }],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    });
    super::json_line(&log)
}

fn description(rule: &str) -> &'static str {
    let Some(kind) = Kind::named(rule) else {
        return NoteClass::named(rule)
            .map_or("a finding that was allowed at its place", NoteClass::summary);
    };
    match kind {
        Kind::DivergentBarrier => "threads that must meet at one barrier do not",
        Kind::Race => "two accesses to the same bytes, one of them a write, are not ordered",
        Kind::StaleRead => "a load can return an older value than the program intends",
        Kind::LostWrite => {
            "a volatile or atomic store can erase a write that it is not ordered with"
        }
        Kind::Restrict => "bytes change behind a promise that they will not",
        Kind::TensorMemoryMisuse => "tensor memory is used against its rules",
        Kind::BarrierMisuse => "a barrier is used against its rules",
        Kind::InvalidOperation => "an instruction is used against its rules",
        Kind::DeadCtaAccess => "shared memory is accessed while its CTA may not be running",
        Kind::OutOfBounds => "an access lies outside its allocation",
        Kind::Misaligned => "an address is not aligned for its access",
        Kind::Deadlock => "threads can wait for ever",
        Kind::Uninitialised => "a value that nothing wrote is used",
        Kind::Assertion => "an assertion can fail",
        Kind::WrongOutput => "a buffer can end with other contents than expected",
    }
}

fn results(record: &Record) -> Vec<Value> {
    let Body::Report(Report { findings, notes, .. }) = &record.body else { return Vec::new() };
    let findings = findings.iter().map(|finding| of_finding(record, finding));
    findings.chain(notes.iter().map(|note| of_note(record, note))).collect()
}

fn of_finding(record: &Record, finding: &Finding) -> Value {
    let mut places: Vec<_> = finding.accesses.iter().map(|a| (&a.location, &*a.label)).collect();
    places.rotate_left(primary_access(finding));
    places.extend(finding.related.iter().map(|label| (&label.location, &*label.label)));
    let effects =
        Vec::from_iter(finding.effects.iter().map(|it| format!("effect: {}", effect(it))));
    let of_effects = finding.effects.iter().zip(&effects);
    places.extend(of_effects.filter_map(|(it, label)| {
        Some((&it.accesses.get(primary_access(it))?.location, &**label))
    }));
    let witness = finding.witness.iter().map(|witness| &witness.summary);
    let (headline, missing) =
        (headline(finding), missing(finding).map(|order| format!("missing: {order}")));
    let lines = [&headline].into_iter().chain(&finding.details).chain(witness).chain(&effects);
    let lines: Vec<&str> = lines.chain(&missing).chain(&finding.help).map(String::as_str).collect();
    let mut result = result(record, finding.kind.name(), "error", &lines.join("\n"), &places);
    result["properties"]["replay"] = json!(finding.replay);
    identify(&mut result, &finding.id);
    if finding.accesses.iter().any(|access| access.stack.len() > 1) {
        result["stacks"] = finding.accesses.iter().map(stack).collect();
    }
    if let Some((help, fix)) =
        finding.help.as_ref().zip(finding.fix.as_ref().filter(|it| !it.edits.is_empty()))
    {
        let changes = fix.edits.chunk_by(|a, b| a.location.file == b.location.file).map(change);
        result["fixes"] =
            json!([{ "description": message(help), "artifactChanges": Vec::from_iter(changes) }]);
    }
    result
}

fn identify(result: &mut Value, id: &str) {
    if !id.is_empty() {
        result["partialFingerprints"] = json!({ "warpsift/v1": id });
    }
}

fn stack(access: &Participant) -> Value {
    let frames =
        access.stack.iter().map(|it| json!({ "location": { "physicalLocation": physical(it) } }));
    json!({ "message": message(&access.label), "frames": Vec::from_iter(frames) })
}

/// The edits of one file.
fn change(edits: &[TextEdit]) -> Value {
    let replacement = |TextEdit { location, end_line, end_column, text }: &TextEdit| {
        let region = json!({
            "startLine": location.line,
            "startColumn": location.column,
            "endLine": end_line,
            "endColumn": end_column,
        });
        json!({ "deletedRegion": region, "insertedContent": { "text": text } })
    };
    json!({
        "artifactLocation": physical(&edits[0].location)["artifactLocation"],
        "replacements": Vec::from_iter(edits.iter().map(replacement)),
    })
}

fn of_note(record: &Record, note: &Note) -> Value {
    let places: Vec<_> = note.places.iter().map(|label| (&label.location, &*label.label)).collect();
    let mut result =
        result(record, note.class.map_or(ALLOWED, NoteClass::name), "note", &note.message, &places);
    if let Some(waived) = &note.waived {
        let kind = if waived.by == WaivedBy::Comment { "inSource" } else { "external" };
        result["suppressions"] = json!([{ "kind": kind }]);
        identify(&mut result, &waived.id);
    }
    result
}

/// The first place is the result's own; with none, the input stands in.
fn result(record: &Record, rule: &str, level: &str, text: &str, at: &[(&Location, &str)]) -> Value {
    let mut places = at.iter().zip(0..).map(|(&(location, label), id)| {
        json!({ "id": id, "physicalLocation": physical(location), "message": message(label) })
    });
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(text),
        "locations": [places.next().unwrap_or_else(|| place_or_input(record, None))],
        "relatedLocations": Vec::from_iter(places),
        "properties": { "input": record.file, "case": record.case },
    })
}

fn notification(record: &Record) -> Option<Value> {
    let (level, text, at) = match &record.body {
        Body::Failure(failure) => ("error", &failure.message, &failure.at),
        Body::Report(report) => {
            report.stopped.as_ref().map(|stopped| ("warning", &stopped.reason, &stopped.at))?
        }
    };
    let place = place_or_input(record, at.as_ref());
    Some(json!({ "level": level, "message": message(text), "locations": [place] }))
}

fn place_or_input(record: &Record, place: Option<&Location>) -> Value {
    let input = Location { file: record.file.clone(), line: 1, ..Location::default() };
    json!({ "physicalLocation": physical(place.unwrap_or(&input)) })
}

/// In a message, `[text](target)` would be a link and `{0}` a placeholder.
fn message(text: &str) -> Value {
    json!({ "text": text.replace("](", "] (").replace('{', "{{").replace('}', "}}") })
}

fn physical(location: &Location) -> Value {
    let encoded = |path| utf8_percent_encode(path, ESCAPED);
    let uri = match location.file.as_bytes() {
        [b'/', ..] => format!("file://{}", encoded(&location.file)),
        [drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => {
            format!("file:///{}:{}", *drive as char, encoded(&location.file[2..]))
        }
        _ => encoded(&location.file).to_string(),
    };
    let mut physical = json!({ "artifactLocation": { "uri": uri } });
    if location.line > 0 {
        physical["region"] =
            json!({ "startLine": location.line, "startColumn": location.column.max(1) });
    }
    physical
}
