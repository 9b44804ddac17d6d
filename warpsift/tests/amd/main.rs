//! AMD kernels, from LLVM IR to their values and verdicts.
#![allow(clippy::disallowed_methods)]

mod aliasing;
mod arithmetic;
mod assembly;
mod bad_input;
mod lanes;
mod launches;
mod matrix;
mod memory;
mod narrow_floats;
mod ordering;
mod programs;
#[path = "../../../readers/tests/support/skip.rs"]
mod skip;

use std::sync::Arc;

use warpsift::{Case, Heading};
use warpsift_ir::{InputError, Job, Launch, Type};
use warpsift_models::targets;
use warpsift_readers::launch::find_kernel;
use warpsift_readers::{Input, llvm};
use warpsift_sim::{Options, Report};

const BUFFER_WORDS: usize = 2048;

/// A kernel `@k(%in, %out)` in which `%t` is the thread's id, with 1,024 bytes of LDS at `@lds`.
#[derive(Clone)]
struct Kernel {
    body: String,
    /// What else the module holds.
    rest: String,
    chip: &'static str,
    wave: Option<u32>,
    grid: [u32; 3],
    block: [u32; 3],
    input: Vec<u32>,
}

fn kernel(body: &str) -> Kernel {
    Kernel {
        body: body.to_owned(),
        rest: String::new(),
        chip: "gfx942",
        wave: None,
        grid: [1; 3],
        block: [1; 3],
        input: (0..BUFFER_WORDS as u32).collect(),
    }
}

impl Kernel {
    fn threads(self, threads: u32) -> Self {
        Kernel { block: [threads, 1, 1], ..self }
    }

    fn on(self, chip: &'static str) -> Self {
        Kernel { chip, ..self }
    }

    fn with(self, rest: &str) -> Self {
        Kernel { rest: rest.to_owned(), ..self }
    }

    fn text(&self) -> String {
        let Kernel { body, rest, chip, .. } = self;
        format!(
            r#"target triple = "amdgcn-amd-amdhsa"
@lds = addrspace(3) global [256 x i32] undef, align 16
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) #0 {{
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  {body}
  ret void
}}
attributes #0 = {{ "target-cpu"="{chip}" }}
{rest}"#
        )
    }

    fn case(&self, text: &str) -> Result<Case, InputError> {
        let input = Input::new("kernel.ll", text);
        // gfx10 has no target of its own, so its code is run as with `--target gfx1100`.
        let mut target = targets::named(&llvm::target_name(&input)?.replace("gfx1030", "gfx1100"))?;
        target.warp_width = self.wave.unwrap_or(target.warp_width);
        let program = llvm::read(&input, &target)?;
        let entry = find_kernel(&program, "k")?;
        let mut job = Job::new(Arc::new(target));
        let buffers =
            [("in", &self.input), ("out", &vec![0; BUFFER_WORDS])].map(|(name, words)| {
                let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                job.add_buffer(name, Type::U32, bytes).address
            });
        let mut launch = Launch::new(job.add_module(program), entry, self.grid, self.block);
        launch.arguments = buffers.into_iter().flat_map(u64::to_le_bytes).collect();
        job.launches.push(launch);
        Ok(Case::new(Heading::of_file("kernel.ll"), job))
    }

    fn run(&self) -> (Report, Vec<u32>) {
        let text = self.text();
        let mut case = self.case(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let report = case.check(&Options::default()).result.unwrap();
        let words = case.job.buffers[1].bytes.as_chunks().0.iter();
        (report, words.map(|&word| u32::from_le_bytes(word)).collect())
    }

    /// The first words of `%out`, after a run with no finding.
    fn output(&self, words: usize) -> Vec<u32> {
        let (report, output) = self.run();
        assert_eq!(report.findings, [], "{}", self.body);
        output[..words].to_vec()
    }

    /// The kinds of its findings, and then the classes of its notes.
    fn verdict(&self) -> Vec<&'static str> {
        let (report, _) = self.run();
        let findings = report.findings.iter().map(|finding| finding.kind.name());
        let mut names: Vec<_> = findings
            .chain(report.notes.iter().filter_map(|note| Some(note.class?.name())))
            .collect();
        names.dedup();
        names
    }

    fn error(&self) -> InputError {
        self.case(&self.text()).expect_err("the module should be refused")
    }
}

const CLEAN: [&str; 0] = [];
