//! One line of assembly, in its parts.

/// The modifiers that have no value.
const FLAGS: [&str; 12] = [
    "offen",
    "idxen",
    "lds",
    "glc",
    "slc",
    "dlc",
    "sc0",
    "sc1",
    "nt",
    "clamp",
    "row_mirror",
    "row_half_mirror",
];
/// These name an encoding, whose meaning the modifiers give.
const ENCODINGS: [&str; 4] = ["_dpp", "_sdwa", "_e32", "_e64"];

pub struct Statement<'t> {
    pub text: &'t str,
    pub mnemonic: &'t str,
    pub operands: Vec<&'t str>,
    /// Those that nothing has taken yet, each with its value. One that is left is not modelled.
    pub modifiers: Vec<(&'t str, &'t str)>,
}

impl<'t> Statement<'t> {
    pub fn parse(line: &'t str) -> Option<Self> {
        let text = line.trim();
        let (mnemonic, rest) = text.split_at(text.find([' ', '\t', '(']).unwrap_or(text.len()));
        let mnemonic =
            ENCODINGS.iter().fold(mnemonic, |name, it| name.strip_suffix(it).unwrap_or(name));
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        for term in terms(rest) {
            let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
            match term.split_once(':').filter(|(name, _)| is_name(name)) {
                Some(modifier) => modifiers.push(modifier),
                None if FLAGS.contains(&term) => modifiers.push((term, "")),
                None => operands.push(term),
            }
        }
        (!text.is_empty()).then_some(Statement { text, mnemonic, operands, modifiers })
    }

    pub fn take(&mut self, name: &str) -> Option<&'t str> {
        let index = self.modifiers.iter().position(|(known, _)| *known == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn has(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    /// A list such as `op_sel:[0,1]`, by index.
    pub fn choices(&mut self, name: &str, default: bool) -> [bool; 4] {
        let list = self.take(name).unwrap_or_default().trim_matches(['[', ']']);
        let mut items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        [(); 4].map(|()| items.next().map_or(default, |item| item != "0"))
    }
}

/// Splits at commas and spaces, but not within brackets or beside an operator.
fn terms(text: &str) -> Vec<&str> {
    let (mut terms, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, letter) in text.char_indices() {
        let joins = || {
            text[..at].trim_end().ends_with(['+', '*', ':'])
                || text[at..].trim_start().starts_with(['+', '*', '('])
        };
        match letter {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' | '&' | ' ' | '\t' if depth == 0 && (matches!(letter, ',' | '&') || !joins()) => {
                terms.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    terms.push(text[start..].trim());
    terms.retain(|term| !term.is_empty());
    terms
}
