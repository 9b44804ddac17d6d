//! Which cases a scenario has, and which of them a request picks.

use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{InputError, Target};
use warpsift_models::targets;

use super::ast::{Choice, Name, Row, Scenario};
use super::lower::{Budget, Selection, lower};
use super::parse::MAX_CASES;
use super::{Case, Request};
use crate::Input;
use crate::cursor::Parsed;

const DEFAULT_TARGET: &str = "sm_90";

struct Matrix<'a> {
    input: &'a Input,
    scenario: &'a Scenario<'a>,
    request: &'a Request,
}

/// The values that one row takes for each option.
type Axes<'a> = Vec<Vec<&'a str>>;

pub fn lower_all(input: &Input, scenario: &Scenario, request: &Request) -> Parsed<Vec<Case>> {
    let matrix = Matrix { input, scenario, request };
    let whole = Row::default();
    let settings = matrix.other_settings()?;
    let (mut cases, mut budget) = (Vec::new(), Budget::default());
    for (row, axes) in matrix.rows(&whole)? {
        let targets = matrix.targets(row)?;
        let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.len()));
        if count.saturating_mul(targets.len()) > MAX_CASES - cases.len() {
            let at = scenario.options.last().map_or(0..0, |option| option.name.span());
            return Err(input
                .error(at, format!("this scenario has more than {MAX_CASES} cases"))
                .with_help("list the ones that matter as `case` lines, or pick some with --set"));
        }
        for values in (0..count).map(|index| combination(&axes, index)) {
            if request.row.as_ref().is_some_and(|it| *it != name(&matrix.picks(row, &values))) {
                continue;
            }
            for target in targets.iter().filter(|target| matrix.is_picked(target)) {
                let selection = Selection { row, values: &values, target, settings: &settings };
                let mut case = lower(input, scenario, &selection, &mut budget)?;
                let mut picks = matrix.picks(row, &values);
                case.row = name(&picks);
                picks.extend((targets.len() > 1).then(|| ("target".into(), target.name.clone())));
                case.name = name(&picks);
                cases.push(case);
            }
        }
    }
    if cases.is_empty() && !matrix.picked("target").is_empty() {
        let error = InputError::new(format!("no case of {} is for that target", input.path));
        return Err(error.with_help("`--target` runs a scenario on a target that it does not list"));
    }
    Ok(cases)
}

/// The last option changes fastest.
fn combination<'a>(axes: &Axes<'a>, mut index: usize) -> Vec<&'a str> {
    let mut values = vec![""; axes.len()];
    for (value, axis) in values.iter_mut().zip(axes).rev() {
        *value = axis[index % axis.len()];
        index /= axis.len();
    }
    values
}

impl Choice<'_> {
    pub fn check(&self, value: &str) -> Result<(), InputError> {
        let values = self.values.iter().map(|value| value.text);
        if values.clone().any(|known| known == value) {
            return Ok(());
        }
        Err(InputError::new(format!("option `{}` has no value `{value}`", self.name.text))
            .with_help(format!("its values are {}", values.clone().collect::<Vec<_>>().join(", ")))
            .suggesting(value, values))
    }
}

impl<'a> Row<'a> {
    fn values_of(&self, option: &str) -> Option<&[Name<'a>]> {
        let choice = self.choices.iter().find(|choice| choice.name.text == option);
        choice.map(|choice| &choice.values[..])
    }
}

impl<'a> Matrix<'a> {
    fn option(&self, name: &str) -> Option<&'a Choice<'a>> {
        self.scenario.options.iter().find(|option| option.name.text == name)
    }

    /// The values that the request gives this key.
    fn picked(&self, key: &str) -> Vec<&'a str> {
        let settings = self.request.settings.iter().filter(|(name, _)| name == key);
        settings.map(|(_, value)| value.as_str()).collect()
    }

    fn is_picked(&self, target: &Target) -> bool {
        let picked = self.picked("target");
        picked.is_empty() || picked.contains(&target.name.as_str())
    }

    /// The settings that pick no cases.
    fn other_settings(&self) -> Parsed<Vec<&'a (String, String)>> {
        let mut others = Vec::new();
        for setting in &self.request.settings {
            match self.option(&setting.0) {
                Some(option) => option.check(&setting.1)?,
                None if matches!(setting.0.as_str(), "case" | "target") => {}
                None => others.push(setting),
            }
        }
        Ok(others)
    }

    fn rows(&self, whole: &'a Row<'a>) -> Parsed<Vec<(&'a Row<'a>, Axes<'a>)>> {
        let (listed, titles) = (&self.scenario.rows, self.picked("case"));
        if let Some(title) = titles.iter().find(|&&t| listed.iter().all(|row| row.title != t)) {
            let error = InputError::new(format!("{} has no case \"{title}\"", self.input.path));
            return Err(error.suggesting(title, listed.iter().map(|row| row.title)));
        }
        let mut rows = Vec::new();
        for row in listed {
            self.check_row(row)?;
            let axes =
                self.axes(|option| row.values_of(option.name.text).unwrap_or(&option.values[..1]));
            if (titles.is_empty() || titles.contains(&row.title))
                && axes.iter().all(|axis| !axis.is_empty())
            {
                rows.push((row, axes));
            }
        }
        if rows.is_empty() && !titles.is_empty() {
            return Err(InputError::new("that case does not have those values of its options"));
        }
        if rows.is_empty() {
            // A combination that no `case` line lists keeps the first value of all else.
            let is_free = |name| listed.is_empty() || !self.picked(name).is_empty();
            let count = |option: &Choice<'a>| {
                if is_free(option.name.text) { option.values.len() } else { 1 }
            };
            rows.push((whole, self.axes(|option| &option.values[..count(option)])));
        }
        Ok(rows)
    }

    fn axes(&self, values_of: impl Fn(&'a Choice<'a>) -> &'a [Name<'a>]) -> Axes<'a> {
        let axis = |option: &'a Choice<'a>| {
            let picked = self.picked(option.name.text);
            let values = values_of(option).iter().map(|value| value.text);
            values.filter(|value| picked.is_empty() || picked.contains(value)).collect()
        };
        self.scenario.options.iter().map(axis).collect()
    }

    fn check_row(&self, row: &Row) -> Parsed<()> {
        for Choice { name, values } in row.choices.iter().filter(|c| c.name.text != "target") {
            let option = self.option(name.text).ok_or_else(|| {
                let known = self.scenario.options.iter().map(|option| option.name.text);
                let message = format!("there is no option `{}`", name.text);
                self.input.error(name.span(), message).suggesting(name.text, known)
            })?;
            for value in values {
                // The `true` of a bare option is not in the text.
                let at = if value.start == name.start { name } else { value };
                option.check(value.text).map_err(|error| self.place(error, at))?;
            }
        }
        Ok(())
    }

    fn place(&self, error: InputError, name: &Name) -> InputError {
        error.at(&self.input.path, &self.input.text, name.span())
    }

    /// A row that names its targets is about those alone.
    fn targets(&self, row: &Row) -> Parsed<Vec<Arc<Target>>> {
        let own = row.values_of("target");
        let load = |names: &[Name]| -> Parsed<Vec<_>> {
            names.iter().map(|name| self.target(name).map(Arc::new)).collect()
        };
        match (&self.request.target, own) {
            (Some(asked), Some(own)) if load(own)?.iter().all(|t| t.name != asked.name) => {
                Ok(Vec::new())
            }
            (Some(asked), _) => Ok(vec![Arc::new(asked.clone())]),
            (None, None) if self.scenario.targets.is_empty() => {
                Ok(vec![Arc::new(targets::named(DEFAULT_TARGET)?)])
            }
            (None, own) => load(own.unwrap_or(&self.scenario.targets)),
        }
    }

    fn target(&self, name: &Name) -> Parsed<Target> {
        if !name.text.starts_with('"') {
            return targets::named(name.text).map_err(|error| self.place(error, name));
        }
        let path = Path::new(&self.input.path).with_file_name(name.text.trim_matches('"'));
        let file = Input::open(&path).map_err(|error| self.place(error, name))?;
        targets::parse(&file.path, &file.text)
    }

    /// The row's title and the options that vary under it.
    fn picks(&self, row: &Row, values: &[&str]) -> Vec<(String, String)> {
        let varies = |option: &Choice| match row.values_of(option.name.text) {
            Some(values) => values.len() > 1,
            None if self.scenario.rows.is_empty() => true,
            None => row.title.is_empty() && !self.picked(option.name.text).is_empty(),
        };
        let options = self.scenario.options.iter().zip(values).filter(|(option, _)| varies(option));
        let title = (!row.title.is_empty()).then_some(("case", row.title));
        let picks =
            title.into_iter().chain(options.map(|(option, &value)| (option.name.text, value)));
        picks.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

fn name(picks: &[(String, String)]) -> String {
    let part = |(key, value): &(String, String)| match key.as_str() {
        "case" if picks.len() == 1 => value.clone(),
        "case" => format!("{value},"),
        _ => format!("{key}={value}"),
    };
    picks.iter().map(part).collect::<Vec<_>>().join(" ")
}
