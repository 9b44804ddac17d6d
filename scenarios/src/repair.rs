//! A faulty scenario and its fix in one file: a line that starts with `-` is only in the first, and
//! one that starts with `+` only in the second.

#[derive(Clone, Copy, Debug)]
pub struct Repair {
    pub text: &'static str,
}

impl Repair {
    /// By its path without the ending, such as `explanations/race`.
    pub fn find(path: &str) -> Option<Repair> {
        let file = crate::CRATE.get_file(format!("{path}.repair"))?;
        Some(Repair { text: file.contents_utf8()? })
    }

    pub fn faulty(self) -> String {
        self.without('+')
    }

    pub fn fixed(self) -> String {
        self.without('-')
    }

    /// Both at once, with a column for the signs, and without the opening prose.
    pub fn difference(self) -> String {
        let line = |line: &str| match line.starts_with(['+', '-']) || line.is_empty() {
            true => format!("{line}\n"),
            false => format!(" {line}\n"),
        };
        self.text.lines().filter(|line| !line.starts_with("///")).map(line).collect()
    }

    fn without(self, sign: char) -> String {
        let kept = self.text.lines().filter(|line| !line.starts_with(sign));
        kept.map(|line| format!("{}\n", line.strip_prefix(['+', '-']).unwrap_or(line))).collect()
    }
}
