//! No text makes a reader panic or hang, nor the machine on what a reader has accepted.

use std::sync::{Arc, LazyLock};

use warpsift::ir::InputError;
use warpsift::sim::{Options, Search};
use warpsift::{Case, Heading, Input, Loader, render};
use warpsift_readers::launch::{Code, FirstLook, LaunchFile};
use warpsift_readers::litmus;

/// What is read is also run, if it is this small.
const MOST_THREADS: u64 = 512;
const MOST_BYTES: usize = 1 << 20;
const MOST_CASES: usize = 2;
const STEP_LIMIT: u64 = 500;

/// What every launch file is given as its code.
static KERNEL: LazyLock<Result<Code, InputError>> = LazyLock::new(|| {
    let text = ".version 8.0\n.target sm_90\n.address_size 64\n\
        .visible .entry reverse(.param .u64 from, .param .u64 to) { ret; }";
    Code::new(Input::new("kernel.ptx", text))
});

/// Reads text as a file with this extension. Returns whether it was accepted.
pub fn reader_survives(extension: &str, bytes: &[u8]) -> bool {
    let input = Input::new(&format!("fuzzed.{extension}"), &String::from_utf8_lossy(bytes));
    let cases = match extension {
        "litmus" => litmus::read(&input).map(|_| Vec::new()),
        "cat" => litmus::read_model(&input).map(|_| Vec::new()),
        "toml" => launch_file(&input),
        "sift" => Loader::default().load_text(&input),
        _ => {
            let first_look = FirstLook { grid: Some([1; 3]), ..FirstLook::default() };
            Loader { first_look, ..Loader::default() }.load_text(&input)
        }
    };
    let options =
        Options { step_limit: STEP_LIMIT, search: Search::Schedules(2), ..Options::default() };
    let cases = cases.map_err(|error| render::error(&error));
    for case in cases.iter().flatten().filter(|case| is_small(case)).take(MOST_CASES) {
        render::outcome(&case.clone().check(&options), &[]);
    }
    cases.is_ok()
}

fn launch_file(input: &Input) -> Result<Vec<Case>, InputError> {
    let (file, code) = (LaunchFile::parse(input)?, KERNEL.clone()?);
    // A buffer of gigabytes is legal, and would only end the fuzzer.
    let digits = |line: &str| line.bytes().filter(u8::is_ascii_hexdigit).count();
    if input.text.lines().any(|line| line.contains("len") && digits(line) > 7) {
        return Ok(Vec::new());
    }
    let target = file.target(&code)?;
    let job = file.job(file.programs(&[code], &target)?, Arc::new(target), 1)?;
    Ok(vec![Case::new(Heading::of_file(&input.path), job)])
}

fn is_small(case: &Case) -> bool {
    let threads = case.job.launches.iter().map(|launch| {
        let sizes = launch.grid.iter().chain(&launch.block);
        sizes.fold(1, |product: u64, &size| product.saturating_mul(size.into()))
    });
    threads.fold(0, u64::saturating_add) <= MOST_THREADS
        && case.job.buffers.iter().map(|buffer| buffer.bytes.len()).sum::<usize>() <= MOST_BYTES
}
