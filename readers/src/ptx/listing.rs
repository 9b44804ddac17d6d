//! What `cuobjdump -ptx` prints: a module for each source and architecture, each under a heading.
//!
//! Any other text is one module.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::{InputError, Target};
use warpsift_models::targets::{self, capability};

use super::syntax::Outline;
use crate::Input;
use crate::cursor::Parsed;

fn is_heading(line: &str) -> bool {
    line.starts_with("Fatbin ") || line.starts_with("member ")
}

/// The bytes of each module. There is at least one.
pub fn modules(input: &Input) -> Parsed<Vec<Range<usize>>> {
    let text = &*input.text;
    if !is_heading(text.trim_start()) {
        return Ok(Vec::from_iter(Some(0..text.len())));
    }
    let (mut modules, mut start, mut at) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        if is_heading(line) {
            modules.extend(start.take().map(|start| start..at));
        } else if line.trim_start().starts_with(".version") {
            start.get_or_insert(at);
        }
        at += line.len();
    }
    modules.extend(start.map(|start| start..at));
    if modules.is_empty() {
        return Err(InputError::new(format!("{} lists no PTX", input.path)).with_help(
            "build the program with PTX, as by `-gencode arch=compute_90,code=compute_90`, and \
             list it with `cuobjdump -ptx`",
        ));
    }
    Ok(modules)
}

/// The newest architecture, of the built-in ones if there is any.
pub fn newest_target<'a>(modules: &[Outline<'a>]) -> &'a str {
    let names = modules.iter().map(|module| module.target);
    let rank = |name: &&'a str| (targets::named(name).is_ok(), capability(name), *name);
    names.max_by_key(rank).unwrap_or_default()
}

/// The modules from which the target would run the wanted kernels, or else the first.
pub fn choose<'m, 'a>(
    modules: &'m [Outline<'a>],
    target: &Target,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<&'m Outline<'a>> {
    if let [only] = modules {
        return vec![only];
    }
    let own = capability(&target.name).unwrap_or(u32::MAX);
    // The nearest that is not newer, and `sm_90a` before `sm_90`.
    let rank = |module: &Outline<'a>| {
        let number = capability(module.target).unwrap_or(0);
        (number <= own, u32::MAX - number.abs_diff(own), module.target)
    };
    let mut best = HashMap::new();
    for module in modules {
        for symbol in module.kernel_symbols().filter(|symbol| is_wanted(symbol)) {
            let known = best.entry(symbol).or_insert(rank(module));
            *known = rank(module).max(*known);
        }
    }
    let is_chosen = |module: &&Outline<'a>| {
        module.kernel_symbols().any(|symbol| best.get(symbol) == Some(&rank(module)))
    };
    if best.is_empty() { vec![&modules[0]] } else { modules.iter().filter(is_chosen).collect() }
}
