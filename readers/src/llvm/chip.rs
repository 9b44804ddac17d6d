//! Which chip a module was compiled for. This needs only its triple and its attributes.

use std::ops::Range;

use warpsift_ir::{InputError, Target};

use crate::Input;
use crate::cursor::Parsed;

const COMPILE_FOR_DEVICE: &str = "compile the device side alone: `clang -x hip --cuda-device-only \
    --offload-arch=gfx942 -S -emit-llvm -gline-tables-only`";

/// The families whose instructions differ in ways that a kernel can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// Up to gfx90a.
    Gfx9,
    Gfx94,
    Gfx95,
    Gfx10,
    Gfx11,
    Gfx12,
    Gfx125,
}

impl Generation {
    fn of_chip(name: &str) -> Option<Self> {
        let prefixes = [
            ("gfx94", Self::Gfx94),
            ("gfx9-4", Self::Gfx94),
            ("gfx95", Self::Gfx95),
            ("gfx9", Self::Gfx9),
            ("gfx10", Self::Gfx10),
            ("gfx11", Self::Gfx11),
            ("gfx120", Self::Gfx12),
            ("gfx125", Self::Gfx125),
            ("gfx12-generic", Self::Gfx12),
        ];
        prefixes.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, found)| found)
    }

    pub fn is_gfx9(self) -> bool {
        self < Self::Gfx10
    }
}

/// The name of the target that the code was compiled for.
pub fn target_name(input: &Input) -> Parsed<String> {
    chip(input)?.map(|(name, _)| name).ok_or_else(|| {
        InputError::new(format!("{} does not say which chip it is for", input.path))
            .with_help("name one with `--target gfx942`, or with `target` in the launch file")
    })
}

/// The lanes in a wave, if the module's features state them.
pub fn wave_width(input: &Input) -> Option<u32> {
    stated_wave_width(input).map(|(width, _)| width)
}

fn stated_wave_width(input: &Input) -> Option<(u32, Range<usize>)> {
    let features = || attributes(&input.text, "\"target-features\"=\"");
    [64, 32].into_iter().find_map(|width| {
        let feature = format!("+wavefrontsize{width}");
        let start = features().find_map(|(list, span)| Some(span.start + list.find(&feature)?))?;
        Some((width, start..start + feature.len()))
    })
}

/// The module's generation, or else the target's, once their wave widths are seen to agree.
pub fn generation(input: &Input, target: &Target) -> Parsed<Generation> {
    let (name, span) = chip(input)?.unwrap_or((target.name.clone(), 0..0));
    let generation = Generation::of_chip(&name).ok_or_else(|| {
        input
            .error(span.clone(), format!("LLVM IR for `{name}` is not modelled"))
            .with_help("use gfx90a, gfx942, gfx950, or a chip of gfx11 or gfx12")
    })?;
    let stated = stated_wave_width(input).or(generation.is_gfx9().then_some((64, span)));
    match stated {
        Some((width, span)) if width != target.warp_width => {
            let (target, lanes) = (&target.name, target.warp_width);
            let message = format!("this code is for waves of {width} lanes; {target} has {lanes}");
            Err(input
                .error(span, message)
                .with_help(format!("pass `--target {name} --set warp_width={width}`")))
        }
        None if ![32, 64].contains(&target.warp_width) => {
            Err(InputError::new(format!("a wave has 32 or 64 lanes, not {}", target.warp_width)))
        }
        _ => Ok(generation),
    }
}

fn chip(input: &Input) -> Parsed<Option<(String, Range<usize>)>> {
    let mut version = None;
    for (triple, span) in triples(&input.text) {
        let architecture = triple.split('-').next().unwrap_or_default();
        if let Some(digits) = architecture.strip_prefix("amdgpu") {
            version =
                digits.contains('.').then(|| (format!("gfx{}", digits.replace('.', "")), span));
        } else if architecture != "amdgcn" {
            return Err(foreign_module(input, triple, span));
        }
    }
    let named =
        attributes(&input.text, "\"target-cpu\"=\"").find(|(cpu, _)| cpu.starts_with("gfx"));
    Ok(named.map(|(cpu, span)| (cpu.to_owned(), span)).or(version))
}

fn foreign_module(input: &Input, triple: &str, span: Range<usize>) -> InputError {
    let (kind, help) = if triple.starts_with("nvptx") {
        ("an NVIDIA module", "give warpsift its PTX: compile with `-S` and without `-emit-llvm`")
    } else if triple.starts_with("spir") {
        ("a SPIR-V module", COMPILE_FOR_DEVICE)
    } else {
        ("a host module", COMPILE_FOR_DEVICE)
    };
    input.error(span, format!("this is {kind}, not one for an AMD GPU")).with_help(help)
}

fn triples(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    lines_starting(text, &["target"])
        .filter(|(line, _)| line.split(['=', ' ', '\t']).any(|word| word == "triple"))
        .filter_map(|(line, start)| quoted_after(line, start, "\""))
}

fn attributes<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = (&'a str, Range<usize>)> {
    lines_starting(text, &["attributes", "define"])
        .filter_map(move |(line, start)| quoted_after(line, start, key))
}

fn lines_starting<'a>(text: &'a str, words: &'a [&str]) -> impl Iterator<Item = (&'a str, usize)> {
    text.split('\n')
        .scan(0, |next, line| Some((line, std::mem::replace(next, *next + line.len() + 1))))
        .filter(|(line, _)| words.iter().any(|word| line.trim_start().starts_with(word)))
}

fn quoted_after<'a>(line: &'a str, start: usize, key: &str) -> Option<(&'a str, Range<usize>)> {
    let at = line.find(key)? + key.len();
    let (value, _) = line[at..].split_once('"')?;
    Some((value, start + at..start + at + value.len()))
}
