//! The text of a finding, whatever state its sources are in.

use warpsift::{Heading, render};
use warpsift_sim::{Finding, Hazard, Kind, Location, Participant, Witness};

const SOURCE: &str = "first\n    x = tile[0];  // a comment\n\n\n\n\n\n\ntile[0] = 7;\n";

fn at(line: u32, column: u32, text: Option<&str>) -> Location {
    Location { file: "k.cu".into(), line, column, span: None, text: text.map(Into::into) }
}

fn race(read: Location, write: Location) -> Finding {
    let access = |location, label: &str| Participant {
        location,
        label: label.into(),
        launch: 0,
        cta: 0,
        thread: 0,
        device: 0,
        stack: Vec::new(),
        instruction: None,
        origins: Vec::new(),
    };
    Finding {
        kind: Kind::Race,
        id: "0123".into(),
        cause: None,
        hazard: Some(Hazard::War),
        space: Some(warpsift_ir::Space::Shared),
        message: "`tile[0]` can be overwritten".into(),
        accesses: vec![access(read, "thread 1 reads here"), access(write, "thread 0 writes here")],
        related: Vec::new(),
        details: vec!["no barrier lies between".into()],
        help: Some("add one".into()),
        missing: None,
        fix: None,
        effects: Vec::new(),
        clues: Default::default(),
        idiom: None,
        witness: Some(Witness { summary: "(1) reads 7".into(), ..Witness::default() }),
        replay: "1-abc".into(),
    }
}

fn text(finding: &Finding) -> String {
    render::plain(&render::finding(finding, Some("warpsift replay k.toml 1-abc")))
}

#[test]
fn a_race_shows_both_lines_then_notes_help_and_replay() {
    let expected = "\
error[race]: `tile[0]` can be overwritten (WAR, shared memory)
 --> k.cu:9:1
  |
2 |     x = tile[0];  // a comment
  |         -------- (1) thread 1 reads here
...
9 | tile[0] = 7;
  | ^^^^^^^^^^^^ (2) thread 0 writes here
  |
  = note: no barrier lies between
  = note: (1) reads 7
  = help: add one
  = replay: warpsift replay k.toml 1-abc
";
    assert_eq!(text(&race(at(2, 9, Some(SOURCE)), at(9, 0, Some(SOURCE)))), expected);
}

#[test]
fn missing_sources_and_stale_lines_still_name_both_places() {
    for (source, line) in [(None, 9), (Some(SOURCE), 99), (Some(SOURCE), 4), (Some(""), 1)] {
        let shown = text(&race(at(2, 500, source), at(line, 3, source)));
        assert!(shown.contains(&format!("--> k.cu:{line}:3")), "{shown}");
        assert!(shown.contains(&format!("k.cu:{line}: (2) thread 0 writes here")), "{shown}");
        assert!(shown.contains("(1) thread 1 reads here"), "{shown}");
    }
}

#[test]
fn no_column_or_span_can_split_a_character() {
    let source = "é = \"日本\";\r\n";
    for offset in 0..source.len() + 3 {
        let spanned = Location { span: Some(offset..offset + 1), ..at(1, 0, Some(source)) };
        assert!(text(&race(at(1, offset as u32, Some(source)), spanned)).contains("é = \"日本\";"));
    }
}

#[test]
fn a_users_text_cannot_drive_the_terminal() {
    let hostile = "a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}b";
    let place = || Location { file: hostile.into(), ..at(1, 0, Some(hostile)) };
    let mut finding = race(place(), place());
    finding.message = hostile.into();
    finding.accesses[0].label = hostile.into();
    finding.help = Some(hostile.into());
    let shown = render::finding(&finding, Some(hostile));
    assert!(!shown.contains("\u{1b}]") && !shown.contains(['\u{7}', '\u{9b}', '\u{202e}']));
    assert_eq!(render::plain(&shown).matches("title").count(), 6);
}

#[test]
fn the_replay_command_quotes_what_a_shell_would_read() {
    let heading = Heading {
        flags: vec!["--arg".into(), "f32[4]".into()],
        ..Heading::of_file("-it's $x.ptx")
    };
    let command = render::replay_command(&heading, &["--strict".into()], "1-abc").unwrap();
    assert_eq!(command, r"warpsift replay './-it'\''s $x.ptx' 1-abc --arg 'f32[4]' --strict");
}
