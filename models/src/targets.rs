//! The built-in targets, and users' own.
//!
//! A target is a TOML file. With `base = "NAME"` it states only what differs from that built-in
//! target; `also` lists other chips that it stands for. Whatever comes out of here has been
//! validated, so the machine may divide by a width and allocate by a limit.

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use warpsift_ir::{InputError, Space, Target, address};

/// What CUDA and HIP sources are compiled for when no target is named.
pub const DEFAULT_ARCHITECTURE: u32 = 90;
pub const DEFAULT_CHIP: &str = "gfx942";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/targets");

/// Each is parsed when it is first asked for.
struct BuiltIn {
    name: &'static str,
    text: &'static str,
    target: OnceLock<Target>,
}

static BUILT_IN: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let read = |file: &'static include_dir::File| {
        let name = file.path().to_str()?.strip_suffix(".toml")?;
        Some(BuiltIn { name, text: file.contents_utf8()?, target: OnceLock::new() })
    };
    let mut all: Vec<BuiltIn> = FILES.files().filter_map(read).collect();
    // By family, then by number: sm_90 before sm_100.
    let family = |name: &'static str| name.split(|c: char| c.is_ascii_digit()).next();
    all.sort_by_key(|entry| (std::cmp::Reverse(family(entry.name)), entry.name.len(), entry.name));
    all
});

impl BuiltIn {
    fn target(&self) -> &Target {
        let read = || parse(self.name, &self.text.into()).expect("a built-in target is valid");
        self.target.get_or_init(read)
    }

    fn stands_for(&self, chip: &str) -> bool {
        let table = DeTable::parse(self.text).expect("a built-in target is TOML");
        let others = table.get_ref().get("also").and_then(|also| also.get_ref().as_array());
        others.is_some_and(|others| others.iter().any(|name| name.get_ref().as_str() == Some(chip)))
    }
}

fn find(name: &str) -> Result<&'static BuiltIn, InputError> {
    let chip = name.split(':').next().unwrap_or(name);
    let chips = [chip, chip.strip_suffix(['a', 'f']).unwrap_or(chip)];
    let by_name = BUILT_IN.iter().find(|entry| chips.contains(&entry.name));
    let by_alias = || BUILT_IN.iter().find(|entry| chips.iter().any(|c| entry.stands_for(c)));
    by_name.or_else(by_alias).ok_or_else(|| {
        let names: Vec<&str> = BUILT_IN.iter().map(|entry| entry.name).collect();
        let newer =
            names.iter().find(|it| capability(name).is_some_and(|n| capability(it) > Some(n)));
        let way_out = match newer {
            Some(newer) => format!("`--target {newer}` runs code that was compiled for it"),
            None => "pick one, or a target file, with `--target`".to_owned(),
        };
        InputError::new(format!("there is no built-in target `{name}`"))
            .with_help(format!("the built-in targets are {}; {way_out}", names.join(", ")))
    })
}

/// The number in a name such as `sm_90a`.
pub fn capability(name: &str) -> Option<u32> {
    name.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()
}

/// A built-in target. A suffix such as the `a` of `sm_90a` is ignored.
pub fn named(name: &str) -> Result<Target, InputError> {
    Ok(find(name)?.target().clone())
}

pub fn built_in() -> Vec<Target> {
    BUILT_IN.iter().map(|entry| entry.target().clone()).collect()
}

/// A user's target file.
pub fn parse(path: &str, text: &Arc<str>) -> Result<Target, InputError> {
    let locate = |(error, span): Located| error.at(path, text, span);
    let target = Target::deserialize(toml::Deserializer::from(with_bases(text).map_err(locate)?))
        .map_err(|error| locate(from_toml(error)))?;
    validate(&target).map_err(|(key, error)| locate((error, span_of(text, &key))))?;
    Ok(target)
}

type Located = (InputError, Range<usize>);

fn from_toml(error: toml::de::Error) -> Located {
    (InputError::new(error.message().trim_end()), error.span().unwrap_or_default())
}

/// The file laid over its base. Only its own values can be wrong, so only their spans matter.
fn with_bases(text: &str) -> Result<Spanned<DeTable<'_>>, Located> {
    let mut own = DeTable::parse(text).map_err(from_toml)?;
    own.get_mut().remove("also");
    let Some(base) = own.get_mut().remove("base") else { return Ok(own) };
    let name = base.get_ref().as_str();
    let name = name.ok_or_else(|| (InputError::new("`base` must be a string"), base.span()))?;
    let mut merged = with_bases(find(name).map_err(|error| (error, base.span()))?.text)?;
    // A report must not pass a changed target off as the built-in one.
    merged.get_mut().remove("name");
    let span = own.span();
    overlay(merged.get_mut(), own.into_inner());
    Ok(Spanned::new(span, merged.into_inner()))
}

fn overlay<'a>(base: &mut DeTable<'a>, own: DeTable<'a>) {
    for (key, value) in own {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(inner)), DeValue::Table(own)) => overlay(inner, own),
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}

/// The value of a dotted key, or as much of the way to it as the file has.
fn span_of(text: &str, key: &str) -> Range<usize> {
    let Ok(root) = DeTable::parse(text) else { return 0..0 };
    let (mut table, mut span) = (Some(root.get_ref()), 0..0);
    for value in key.split('.').map_while(|part| {
        let value = table?.get(part)?;
        table = value.get_ref().as_table();
        Some(value)
    }) {
        span = value.span();
    }
    span
}

/// Every field by its dotted path, with its value as TOML.
pub fn fields(target: &Target) -> Vec<(String, toml::Value)> {
    fn flatten(prefix: &str, table: toml::Table, into: &mut Vec<(String, toml::Value)>) {
        for (key, value) in table {
            match value {
                toml::Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, into),
                value => into.push((format!("{prefix}{key}"), value)),
            }
        }
    }
    let mut fields = Vec::new();
    flatten("", as_table(target), &mut fields);
    fields
}

fn as_table(target: &Target) -> toml::Table {
    toml::Table::try_from(target).expect("a target is a table")
}

/// Overrides one field, named by its dotted path. `limits.` and `memory.` may be left out.
pub fn set(target: &mut Target, key: &str, value: &str) -> Result<(), InputError> {
    let fields = fields(target);
    let spellings = [key.to_owned(), format!("limits.{key}"), format!("memory.{key}")];
    let Some((path, _)) = fields.iter().find(|(path, _)| spellings.contains(path)) else {
        let short = |path| ["limits.", "memory."].iter().find_map(|p| str::strip_prefix(path, p));
        let paths = fields.iter().map(|(path, _)| path.as_str());
        return Err(InputError::new(format!("target {} has no field `{key}`", target.name))
            .with_help(format!("`warpsift targets {}` prints its fields", target.name))
            .suggesting(key, paths.clone().chain(paths.filter_map(short))));
    };
    let mut root = toml::Value::Table(as_table(target));
    let field = path.split('.').try_fold(&mut root, |table, part| table.get_mut(part));
    let field = field.ok_or_else(|| InputError::new(format!("`{key}` cannot be set")))?;
    *field = value_like(field, value);
    let changed = root.try_into().map_err(|error: toml::de::Error| {
        InputError::new(format!("`{key}` cannot be `{value}`: {}", error.message().trim_end()))
    })?;
    validate(&changed).map_err(|(_, error)| error)?;
    *target = changed;
    Ok(())
}

/// Reads a value as a shell hands it over: quotes and brackets are optional.
fn value_like(old: &toml::Value, text: &str) -> toml::Value {
    let scalar = |text: &str| text.trim().parse().unwrap_or_else(|_| text.trim().into());
    if !old.is_array() {
        return scalar(text);
    }
    let items = text.trim_matches(['[', ']']).split(',');
    toml::Value::Array(items.filter(|i| !["", "none"].contains(&i.trim())).map(scalar).collect())
}

/// An error comes with the dotted key that it is about.
fn validate(target: &Target) -> Result<(), (String, InputError)> {
    let fail =
        |key: &str, rule: &str| Err((key.into(), InputError::new(format!("`{key}` {rule}"))));
    if !target.warp_width.is_power_of_two() || target.warp_width > 64 {
        return fail("warp_width", "must be a power of two, 64 at most");
    }
    let limits = &target.limits;
    let (shared, threads) = (address::SHARED_OFFSET_MASK, limits.threads_per_cta);
    let whole_warps = threads.min(1024).next_multiple_of(target.warp_width);
    let footprint = limits.shared_bytes_per_cta.saturating_add(limits.shared_bytes_reserved);
    let ranges = [
        ("multiprocessors", limits.multiprocessors, 1, 1 << 16),
        ("threads_per_cta", threads, 1, 1024),
        ("threads_per_multiprocessor", limits.threads_per_multiprocessor, whole_warps, 1 << 16),
        ("ctas_per_multiprocessor", limits.ctas_per_multiprocessor, 1, 1024),
        ("shared_bytes_per_cta", limits.shared_bytes_per_cta, 0, shared),
        ("shared_bytes_reserved", limits.shared_bytes_reserved, 0, shared),
        (
            "shared_bytes_per_multiprocessor",
            limits.shared_bytes_per_multiprocessor,
            footprint,
            1 << 30,
        ),
        ("ctas_per_cluster", limits.ctas_per_cluster, 1, 16),
        ("barriers_per_cta", limits.barriers_per_cta, 1, 64),
    ];
    let blocks = limits.block.map(|size| ("block", size, 1, 1024));
    let grids = limits.grid.map(|size| ("grid", size, 1, u32::MAX));
    for (key, value, least, most) in ranges.into_iter().chain(blocks).chain(grids) {
        if !(least..=most).contains(&value) {
            return fail(&format!("limits.{key}"), &format!("must be from {least} to {most}"));
        }
    }
    if let Some(missing) = ["warp", "cta"].iter().find(|&&k| !target.barriers.contains_key(k)) {
        return fail(&format!("barriers.{missing}"), "is missing");
    }
    for (name, rules) in &target.barriers {
        if rules.fences.iter().any(|space| !matches!(space, Space::Shared | Space::Global)) {
            return fail(&format!("barriers.{name}.fences"), "may hold only `shared` and `global`");
        }
    }
    if target.barriers["warp"].split {
        return fail("barriers.warp.split", "must be false: a warp's barrier has no halves");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpsift_ir::Instance;

    fn users(text: &str) -> Result<Target, InputError> {
        parse("mine.toml", &text.into())
    }

    #[test]
    fn every_built_in_target_is_valid_and_named_after_its_file() {
        let names: Vec<String> = built_in().into_iter().map(|target| target.name).collect();
        assert_eq!(names, BUILT_IN.iter().map(|entry| entry.name).collect::<Vec<_>>());
        assert_eq!(names[0], "sm_70");
    }

    #[test]
    fn suffixes_and_other_chips_of_a_family_find_their_target() {
        let pairs = [
            ("sm_90a", "sm_90"),
            ("sm_103f", "sm_100"),
            ("gfx90a", "gfx90a"),
            ("gfx942:xnack-", "gfx942"),
            ("gfx1201", "gfx1200"),
        ];
        for (chip, name) in pairs {
            assert_eq!(named(chip).unwrap().name, name);
        }
        assert!(named("sm_60").is_err());
    }

    #[test]
    fn a_users_file_changes_only_what_it_states() {
        let mine =
            users("name = 'mine'\nbase = 'sm_90'\n[barriers.cta]\ninstance = 'any'").unwrap();
        let mut wanted = Target { name: "mine".into(), ..named("sm_90").unwrap() };
        wanted.barriers["cta"].instance = Instance::Any;
        assert_eq!(mine, wanted);
    }

    #[test]
    fn a_bad_key_or_value_is_an_error_at_its_line() {
        for bad in ["warp_width = 48", "warp_wdith = 32", "lockstep = 3", "limits.block = [0,1,1]"]
        {
            let error = users(&format!("name = 'x'\nbase = 'sm_80'\n{bad}\n")).unwrap_err();
            assert!(error.to_string().starts_with("mine.toml:3:"), "{bad}: {error}");
        }
    }

    #[test]
    fn a_field_is_set_by_its_path_unless_the_value_is_out_of_range() {
        let mut target = named("sm_80").unwrap();
        set(&mut target, "multiprocessors", "2").unwrap();
        set(&mut target, "barriers.cta.fences", "shared").unwrap();
        assert!(set(&mut target, "limits.multiprocessors", "0").is_err());
        assert_eq!(target.limits.multiprocessors, 2);
        assert_eq!(target.barriers["cta"].fences, [Space::Shared]);
        let typo = set(&mut target, "lockstpe", "true").unwrap_err();
        assert_eq!(typo.help.as_deref(), Some("did you mean `lockstep`?"));
    }
}
