//! Launches that a comment in the code states, with the flags of `check`:
//!
//! ```text
//! ; warpsift: --kernel sum --grid 8 --block 64 --arg f32[512]:iota --arg f32[8]
//! ```

use std::path::Path;

use warpsift_ir::InputError;
use warpsift_readers::launch::FirstLook;
use warpsift_readers::{Input, has_extension};

const FLAGS: [&str; 7] =
    ["--kernel", "--grid", "--block", "--cluster", "--shared-bytes", "--cooperative", "--arg"];

/// One for each such comment.
pub fn of(input: &Input) -> Result<Vec<FirstLook>, InputError> {
    let flags = input.text.lines().filter_map(|line| {
        let line = line.trim_start();
        let comment = line.strip_prefix(';').or(line.strip_prefix("//"))?;
        comment.trim_start().strip_prefix("warpsift:").filter(|it| it.trim_start().starts_with('-'))
    });
    flags.map(|flags| parse(input, flags)).collect()
}

/// `flags` lies within the input's text.
fn parse(input: &Input, flags: &str) -> Result<FirstLook, InputError> {
    let error = |word: &str, message: &str| {
        let start = word.as_ptr().addr() - input.text.as_ptr().addr();
        input.error(start..start + word.len(), message)
    };
    let (mut look, mut words) = (FirstLook::default(), flags.split_whitespace());
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
        let mut value = || {
            let value = attached.or_else(|| words.next());
            value
                .map(|it| it.trim_matches(['\'', '"']))
                .ok_or_else(|| error(word, "this needs a value"))
        };
        let shape = |text| parse_shape(text).map(Some).map_err(|message| error(text, message));
        match flag {
            "--kernel" => look.kernel = Some(value()?.to_owned()),
            "--grid" => look.grid = shape(value()?)?,
            "--block" => look.block = shape(value()?)?,
            "--cluster" => look.cluster = shape(value()?)?,
            "--shared-bytes" => {
                let text = value()?;
                look.shared_bytes =
                    Some(text.parse().map_err(|_| error(text, "expected a number"))?);
            }
            "--cooperative" => look.cooperative = true,
            "--arg" => look.arguments.push(beside(input, value()?)),
            _ => {
                let help = format!("a launch in a comment takes {}", FLAGS.join(", "));
                return Err(error(flag, "there is no such flag")
                    .with_help(help)
                    .suggesting(flag, FLAGS));
            }
        }
    }
    Ok(look)
}

/// An array's path is relative to the file that names it.
fn beside(input: &Input, argument: &str) -> String {
    if !has_extension(argument, &["npy"]) {
        return argument.to_owned();
    }
    let (key, path) = argument.split_at(argument.find('=').map_or(0, |at| at + 1));
    format!("{key}{}", Path::new(&input.path).with_file_name(path).display())
}

/// What the command line gives wins over a comment.
pub fn overridden(stated: &FirstLook, given: &FirstLook) -> FirstLook {
    let arguments = if given.arguments.is_empty() { stated } else { given }.arguments.clone();
    FirstLook {
        kernel: given.kernel.clone(),
        grid: given.grid.or(stated.grid),
        block: given.block.or(stated.block),
        cluster: given.cluster.or(stated.cluster),
        shared_bytes: given.shared_bytes.or(stated.shared_bytes),
        cooperative: given.cooperative || stated.cooperative,
        arguments,
    }
}

/// The sizes of a grid, a block or a cluster, as a user writes them.
pub fn parse_shape(text: &str) -> Result<[u32; 3], &'static str> {
    let axes: Option<Vec<u32>> = text.split([',', 'x']).map(|n| n.trim().parse().ok()).collect();
    let axes = axes.filter(|axes| axes.len() <= 3);
    let axes = axes.ok_or("expected one to three numbers, such as 256 or 16,16")?;
    Ok(std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1)))
}
