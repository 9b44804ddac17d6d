//! All that a link holds, and what it means as the command's flags.

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use warpsift::ir::InputError;
use warpsift::launch::FirstLook;
use warpsift::sim::{Options, Search};
use warpsift::{Input, Loader, has_extension, parse_shape};

/// A choice whose key starts with this is a `--set`. Any other is the flag of its name.
pub const SETTING: &str = "set.";
const FLAGS: [&str; 13] = [
    "target",
    "strict",
    "exhaustive",
    "seed",
    "model",
    "question",
    "kernel",
    "grid",
    "block",
    "cluster",
    "shared-bytes",
    "cooperative",
    "arg",
];

#[derive(Clone, Deserialize)]
pub struct State {
    /// Its extension tells the language.
    pub file: String,
    pub text: String,
    pub view: String,
    pub choices: IndexMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Scenario,
    Litmus,
    Compiled,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Check,
    Audit,
    Repair,
    Outcomes,
}

impl State {
    pub fn input(&self) -> Input {
        Input::new(&self.file, &self.text)
    }

    pub fn language(&self) -> Result<Language, InputError> {
        match &self.file {
            file if has_extension(file, &["sift"]) => Ok(Language::Scenario),
            file if has_extension(file, &["litmus"]) => Ok(Language::Litmus),
            file if has_extension(file, &["ptx", "ll", "llir"]) => Ok(Language::Compiled),
            file => Err(InputError::new(format!("cannot tell what kind of input {file} is"))
                .with_help("the playground takes a .sift, .litmus, .ptx or .ll file")),
        }
    }

    /// The one that was asked for, if the language has it.
    pub fn view(&self, language: Language) -> View {
        let asked = match self.view.as_str() {
            "audit" => View::Audit,
            "repair" => View::Repair,
            "outcomes" => View::Outcomes,
            _ => View::Check,
        };
        if language.views().contains(&asked) { asked } else { language.views()[0] }
    }

    pub fn choice(&self, key: &str) -> Option<&str> {
        self.choices.get(key).map(String::as_str)
    }

    fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, InputError> {
        let refusal = |_| InputError::new(format!("`{key}` must be a whole number"));
        self.choice(key).map(|text| text.trim().parse().map_err(refusal)).transpose()
    }

    fn is_on(&self, key: &str) -> Result<bool, InputError> {
        let refusal = |_| InputError::new(format!("`{key}` must be true or false"));
        self.choice(key).unwrap_or("false").parse().map_err(refusal)
    }

    fn shape(&self, key: &str) -> Result<Option<[u32; 3]>, InputError> {
        let refusal = |reason| InputError::new(format!("`{key}`: {reason}"));
        self.choice(key).map(|text| parse_shape(text).map_err(refusal)).transpose()
    }

    pub fn loader(&self) -> Result<Loader, InputError> {
        let setting = |(key, value): (&String, &String)| {
            Some((key.strip_prefix(SETTING)?.to_owned(), value.clone()))
        };
        let arguments = self.choice("arg").unwrap_or("").split_whitespace();
        let first_look = FirstLook {
            kernel: self.choice("kernel").map(str::to_owned),
            grid: self.shape("grid")?,
            block: self.shape("block")?,
            cluster: self.shape("cluster")?,
            shared_bytes: self.number("shared-bytes")?,
            cooperative: self.is_on("cooperative")?,
            arguments: arguments.map(str::to_owned).collect(),
        };
        Ok(Loader {
            targets: self.choice("target").map(str::to_owned).into_iter().collect(),
            settings: self.choices.iter().filter_map(setting).collect(),
            first_look,
            ..Loader::default()
        })
    }

    /// With those of the flags that a replay needs too.
    pub fn options(&self) -> Result<(Options, Vec<String>), InputError> {
        // A choice that was passed over in silence could make a check look clean.
        let is_known = |key: &str| key.starts_with(SETTING) || FLAGS.contains(&key);
        if let Some(key) = self.choices.keys().find(|key| !is_known(key)) {
            let error = InputError::new(format!("there is no control `{key}`"));
            return Err(error.suggesting(key, FLAGS));
        }
        let mut options = Options { seed: self.number("seed")?.unwrap_or(0), ..Options::default() };
        options.note_policy.strict = self.is_on("strict")?;
        if self.is_on("exhaustive")? {
            options.search = Search::Exhaustive;
        }
        let flags = Vec::from_iter(options.note_policy.strict.then(|| "--strict".to_owned()));
        Ok((options, flags))
    }
}

impl Language {
    pub fn views(self) -> &'static [View] {
        match self {
            Language::Scenario => &[View::Check, View::Audit, View::Repair, View::Outcomes],
            Language::Litmus => &[View::Outcomes],
            Language::Compiled => &[View::Check, View::Audit, View::Repair],
        }
    }
}
