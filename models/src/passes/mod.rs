//! Rewrites that a compiler may make, each a source of stale values. All are off by default.
//!
//! A pass never hides the fault that it exploits: a forwarded load still runs, so the machine still
//! sees the broken promise. Every rewrite leaves a remark in [`Program::rewrites`].

mod fold;
mod forward;
mod hoist;
mod values;

use warpsift_ir::{
    Arith, InputError, Instruction, Op, Operand, Order, Origin, Program, Reg, Regs, Remark,
    Sources, Use,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passes {
    /// Reuses a value across a barrier where a `restrict` promise allows it (N7).
    pub forward: Option<AliasAnalysis>,
    /// Loads once what a spin loop polls with a plain load (F4).
    pub hoist: bool,
    /// Makes one barrier of two adjacent ones (G10).
    pub fold: Option<Folding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AliasAnalysis {
    /// A fence may change whatever the function also writes.
    Conservative,
    /// No synchronisation changes what a `restrict` pointer leads to.
    Precise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folding {
    SameInstance,
    All,
}

fn pick<T: Copy>(key: &str, value: &str, choices: &[(&str, T)]) -> Result<T, InputError> {
    let word = match value {
        "false" => "off",
        "true" => "on",
        other => other,
    };
    choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or_else(|| {
        let words: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        InputError::new(format!("`{key}` cannot be `{value}`"))
            .with_help(format!("it takes: {}", words.join(", ")))
    })
}

impl Passes {
    /// Returns false for a key that does not start with `passes.`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, InputError> {
        use {AliasAnalysis::*, Folding::*};
        match key {
            "passes.forward" => {
                let choices = [
                    ("off", None),
                    ("conservative", Some(Conservative)),
                    ("precise", Some(Precise)),
                ];
                self.forward = pick(key, value, &choices)?;
            }
            "passes.hoist" => self.hoist = pick(key, value, &[("off", false), ("on", true)])?,
            "passes.fold" => {
                let choices =
                    [("off", None), ("same-instance", Some(SameInstance)), ("all", Some(All))];
                self.fold = pick(key, value, &choices)?;
            }
            _ if key.starts_with("passes.") => {
                return Err(InputError::new(format!("there is no pass `{key}`"))
                    .with_help("the passes are passes.forward, passes.hoist and passes.fold"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn run(&self, program: &mut Program) {
        let Program { functions, sources, restrict_scopes, rewrites, .. } = program;
        let log = &mut Log { sources, rewrites };
        for function in functions.iter_mut().filter(|function| !function.blocks.is_empty()) {
            if let Some(folding) = self.fold {
                fold::run(function, folding, log);
            }
            if let Some(analysis) = self.forward {
                forward::run(function, analysis, restrict_scopes, log);
            }
            if self.hoist {
                hoist::run(function, log);
            }
        }
    }
}

struct Log<'a> {
    sources: &'a Sources,
    rewrites: &'a mut Vec<Remark>,
}

impl Log<'_> {
    fn line(&self, origin: Origin) -> u32 {
        self.sources.place(&[origin]).line
    }

    /// Inlined and unrolled copies of one rewrite make one remark.
    fn remark(&mut self, origin: Origin, text: String) {
        if !self.rewrites.iter().any(|remark| remark.origin == origin && remark.text == text) {
            self.rewrites.push(Remark { origin, text });
        }
    }
}

/// It touches no memory and waits for no one.
fn is_pure(op: &Op) -> bool {
    use warpsift_ir::Special::{ActiveMask, Clock};
    match op {
        Op::Special { which, .. } => !matches!(which, Clock(_) | ActiveMask(_)),
        _ => matches!(op, Op::Compute { .. } | Op::AddressOf { .. }),
    }
}

/// An unguarded load or store that a compiler is free to drop or merge.
fn is_plain(instruction: &Instruction) -> bool {
    instruction.guard.is_none()
        && instruction.op.access().is_some_and(|access| {
            access.order == Order::Weak && !access.volatile && access.assumed_strong.is_none()
        })
}

/// The registers that an operation reads, and those that it writes.
fn registers(op: &Op) -> (Regs, Regs) {
    let (mut read, mut written) = (Regs::new(), Regs::new());
    op.clone().visit_words(|word| match word {
        Use::Read(Operand::Reg(reg)) => read.push(*reg),
        Use::Read(_) => {}
        Use::Write(reg) => written.push(*reg),
    });
    (read, written)
}

fn fresh(register_count: &mut u32, count: usize) -> Regs {
    *register_count += count as u32;
    (*register_count - count as u32..*register_count).map(Reg).collect()
}

fn moves<T: Copy + Into<Operand>>(to: &[Reg], from: &[T], origin: Origin) -> Vec<Instruction> {
    let one = |(&to, &from): (&Reg, &T)| {
        let (inputs, outputs) = ([from.into()][..].into(), [to][..].into());
        Instruction {
            op: Op::Compute { op: Arith::Move, inputs, outputs },
            guard: None,
            origin,
            aliases: None,
        }
    };
    to.iter().zip(from).map(one).collect()
}
