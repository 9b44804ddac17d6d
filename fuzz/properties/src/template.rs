//! Scenario text with choices in it. `$(a|b)` is any of several correct things. `?(a|b|c)` is
//! correct as `a`, and may be mutated to one of the others.

use std::ops::Range;

use arbitrary::{Result, Unstructured};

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
    let mut text = text.to_owned();
    while let Some((place, alternatives)) = first_choice(&text, "$(") {
        let chosen = bytes.choose(&alternatives)?.to_string();
        text.replace_range(place, &chosen);
    }
    Ok(text)
}

/// The line with the choice of this number mutated, and the others correct.
fn settle(line: &str, mutated: Option<usize>, bytes: &mut Unstructured) -> Result<String> {
    let (mut line, mut number) = (line.to_owned(), 0);
    while let Some((place, alternatives)) = first_choice(&line, "?(") {
        let is_mutated = mutated == Some(number);
        let chosen = if is_mutated { bytes.choose(&alternatives[1..])? } else { alternatives[0] };
        line = [&line[..place.start], chosen, &line[place.end..]].concat();
        number += 1;
    }
    Ok(line)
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
        let right = settle(line, None, bytes)?;
        let Some(&&(_, number)) = mutations.iter().find(|it| it.0 == index) else {
            lines.push(right);
            continue;
        };
        let wrong = settle(line, Some(number), bytes)?;
        let is_statement = line.starts_with(' ')
            && line.matches('{').count() == line.matches('}').count()
            && !line.trim_start().starts_with(['}'])
            && !line.contains("let ");
        lines.push(match condition.filter(|_| is_statement) {
            Some(condition) => {
                format!("    if {condition} {{ {wrong} }} else {{ {right} }} // mutated")
            }
            None => format!("{wrong} // mutated"),
        });
    }
    Ok(lines.join("\n"))
}
