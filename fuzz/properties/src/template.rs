//! Scenario text with choices in it. `$(a|b)` is any of several correct things. `?(a|b|c)` is
//! correct as `a`, and may be mutated to one of the others. A mutant that starts with `!` is surely a
//! bug, if nothing else is mutated.

use std::ops::Range;

use arbitrary::{Result, Unstructured};

/// Ends a line that is surely a bug.
pub const BROKEN: &str = "// broken";
/// The last line of a program that is surely correct.
pub const CORRECT: &str = "expect clean";

/// The bytes of the first choice that starts with this sign, and its alternatives.
fn first_choice<'t>(text: &'t str, sign: &str) -> Option<(Range<usize>, Vec<&'t str>)> {
    let start = text.find(sign)?;
    let (mut depth, mut from, mut alternatives) = (0, start + sign.len(), Vec::new());
    for (at, byte) in text.bytes().enumerate().skip(from) {
        match (byte, depth) {
            (b'(', _) => depth += 1,
            (b')' | b'|', 0) => {
                alternatives.push(&text[from..at]);
                from = at + 1;
                if byte == b')' {
                    return Some((start..from, alternatives));
                }
            }
            (b')', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Makes each choice among correct things.
pub fn vary(text: &str, bytes: &mut Unstructured) -> Result<String> {
    let (mut varied, mut rest) = (String::new(), text);
    while let Some((place, alternatives)) = first_choice(rest, "$(") {
        varied += &rest[..place.start];
        varied += &vary(bytes.choose(&alternatives)?, bytes)?;
        rest = &rest[place.end..];
    }
    Ok(varied + rest)
}

/// The text, with no mutant that is surely a bug unless the condition holds.
pub fn sure_if(condition: bool, text: &str) -> String {
    if condition { text.to_owned() } else { text.replace("|!", "|") }
}

/// The line with the choice of this number mutated, and the others correct. Also says whether
/// that is surely a bug.
fn settle(line: &str, mutated: Option<usize>, bytes: &mut Unstructured) -> Result<(String, bool)> {
    let (mut line, mut number, mut is_broken) = (line.to_owned(), 0, false);
    while let Some((place, alternatives)) = first_choice(&line, "?(") {
        let is_mutated = mutated == Some(number);
        let chosen = if is_mutated { bytes.choose(&alternatives[1..])? } else { alternatives[0] };
        is_broken |= chosen.starts_with('!');
        line = [&line[..place.start], chosen.trim_start_matches('!'), &line[place.end..]].concat();
        number += 1;
    }
    Ok((line, is_broken))
}

/// Mutates so many lines. With a condition, a line that is a whole statement goes wrong only where
/// that holds.
pub fn mutate(
    text: &str,
    count: usize,
    condition: Option<&str>,
    bytes: &mut Unstructured,
) -> Result<String> {
    let choices_of = |(index, line): (usize, &str)| {
        (0..line.matches("?(").count()).map(move |number| (index, number))
    };
    let choices = Vec::from_iter(text.lines().enumerate().flat_map(choices_of));
    let mutations: Vec<_> = (0..count).filter_map(|_| bytes.choose(&choices).ok()).collect();
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let (right, _) = settle(line, None, bytes)?;
        let Some(&&(_, number)) = mutations.iter().find(|it| it.0 == index) else {
            lines.push(right);
            continue;
        };
        let (wrong, is_broken) = settle(line, Some(number), bytes)?;
        let remark = if is_broken && count == 1 { BROKEN } else { "// mutated" };
        let is_statement = line.starts_with(' ')
            && line.matches('{').count() == line.matches('}').count()
            && !line.trim_start().starts_with(['}'])
            && !line.contains("let ");
        lines.push(match condition.filter(|_| is_statement) {
            Some(condition) => {
                format!("    if {condition} {{ {wrong} }} else {{ {right} }} {remark}")
            }
            None => format!("{wrong} {remark}"),
        });
    }
    Ok(lines.join("\n"))
}
