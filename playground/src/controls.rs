//! What can be chosen for an input: its options, its target, the target's rules, and the search.

use serde::Serialize;
use warpsift::Loader;
use warpsift::ir::Target;
use warpsift::launch::Code;
use warpsift::models::cat::library::MODELS;
use warpsift::models::litmus::Question;
use warpsift::models::targets;
use warpsift_readers::sift;

use crate::state::{Language, SETTING, State, View};

const TRUTHS: &[&str] = &["false", "true"];
const PASSES: [(&str, &[&str]); 3] = [
    ("passes.forward", &["off", "conservative", "precise"]),
    ("passes.hoist", &["off", "on"]),
    ("passes.fold", &["off", "same-instance", "all"]),
];

#[derive(Serialize)]
pub struct Controls {
    views: &'static [View],
    view: View,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    title: &'static str,
    /// Whether it is shown before it is asked for.
    is_open: bool,
    controls: Vec<Control>,
}

#[derive(Serialize)]
struct Control {
    key: String,
    label: String,
    /// What holds while nothing is chosen.
    default: String,
    /// Empty for free text.
    values: Vec<String>,
}

impl Control {
    fn flag(key: &str, default: &str, values: &[impl AsRef<str>]) -> Self {
        let values = values.iter().map(|value| value.as_ref().to_owned()).collect();
        Control { key: key.to_owned(), label: key.to_owned(), default: default.to_owned(), values }
    }

    fn text(key: &str, default: &str) -> Self {
        Control::flag(key, default, &[""; 0])
    }

    fn setting(key: &str, default: &str, values: &[impl AsRef<str>]) -> Self {
        Control { key: format!("{SETTING}{key}"), ..Control::flag(key, default, values) }
    }
}

impl Controls {
    /// `None` for a scenario that does not parse, so that the controls stay while one types.
    pub fn of(state: &State) -> Option<Self> {
        let language = state.language().ok()?;
        let view = state.view(language);
        let mut groups = Vec::new();
        let mut add = |title, is_open, controls| groups.push(Group { title, is_open, controls });
        let options = match language {
            Language::Scenario => sift::choices(&state.input()).ok()?,
            _ => Vec::new(),
        };
        let picks = options.iter().map(|(key, values)| Control::setting(key, "all", values));
        // A scenario that lists its cases is mostly explored by those.
        let has_rows = options.first().is_some_and(|(key, _)| key == "case");
        let (mut main, others): (Vec<_>, _) = picks.partition(|it| !has_rows || it.label == "case");
        if language != Language::Litmus {
            let names = Vec::from_iter(targets::built_in().into_iter().map(|target| target.name));
            main.push(Control::flag("target", "as written", &names));
        }
        if view == View::Outcomes {
            main.push(Control::flag(
                "model",
                "usual",
                &Vec::from_iter(MODELS.iter().map(|it| it.0)),
            ));
            main.push(Control::flag("question", "usual", &Question::NAMED.map(|it| it.0)));
        }
        add("Choices", true, main);
        add("Options", false, others);
        if language == Language::Compiled {
            let keys = ["grid", "block", "cluster", "shared-bytes", "arg"];
            let launch = keys.map(|key| Control::text(key, "made up"));
            let kernel = Control::text("kernel", "each");
            let cooperative = Control::flag("cooperative", "no", &["true"]);
            add("Launch", true, [kernel].into_iter().chain(launch).chain([cooperative]).collect());
        }
        if language != Language::Litmus {
            let rules = Vec::from_iter(target(state, language).iter().flat_map(rules));
            let (barriers, rest): (_, Vec<_>) =
                rules.into_iter().partition(|it| it.label.starts_with("barriers."));
            let (limits, rest) = rest.into_iter().partition(|it| it.label.starts_with("limits."));
            add("Barriers", false, barriers);
            add("Memory and progress", false, rest);
            add("Limits", false, limits);
            let passes = PASSES.map(|(key, values)| Control::setting(key, "as written", values));
            add("Compiler passes", false, passes.into());
        }
        if view != View::Outcomes {
            let switches = ["strict", "exhaustive"].map(|key| Control::flag(key, "no", &["true"]));
            add(
                "Search",
                false,
                switches.into_iter().chain([Control::text("seed", "0")]).collect(),
            );
        }
        // What an edit has left without a control must still be seen, and be cleared.
        let known = groups.iter().flat_map(|group| &group.controls).map(|it| &it.key);
        let left = state.choices.keys().filter(|key| !known.clone().any(|it| it == *key));
        let controls = left.map(|key| Control::text(key, "")).collect();
        groups.push(Group { title: "Also chosen", is_open: true, controls });
        groups.retain(|group| !group.controls.is_empty());
        Some(Controls { views: language.views(), view, groups })
    }
}

/// That of the first case, before any of its rules is overridden.
fn target(state: &State, language: Language) -> Option<Target> {
    let (input, named) = (state.input(), state.choice("target"));
    let own = || match language {
        Language::Scenario => {
            let targets = named.map(str::to_owned).into_iter().collect();
            let cases = Loader { targets, ..Loader::default() }.load_text(&input).ok()?;
            Some(Target::clone(&cases.first()?.job.target))
        }
        _ => {
            let code = Code::new(input.clone()).ok()?;
            named.map_or_else(|| code.target(), |it| code.target_named(it, "".as_ref())).ok()
        }
    };
    own().or_else(|| targets::named(named.unwrap_or("sm_90")).ok())
}

fn rules(target: &Target) -> Vec<Control> {
    let mut fields = targets::fields(target);
    fields.retain(|(key, _)| !["name", "description"].contains(&key.as_str()));
    let controls = fields.into_iter().map(|(key, value)| {
        let values = match key.rsplit('.').next() {
            _ if value.is_bool() => TRUTHS,
            Some("fences") => &["none", "shared", "global", "shared,global"],
            Some("instance") => &["same", "same-in-warp", "any"],
            Some("on_exit") => &["excused", "hangs"],
            Some("progress") => &["started", "rising", "any-order"],
            _ => &[],
        };
        let default = value.to_string().replace(['"', '[', ']', ' '], "");
        Control::setting(&key, if default.is_empty() { "none" } else { &default }, values)
    });
    controls.collect()
}
