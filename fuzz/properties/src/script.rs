//! Lays out a scenario in which a few single threads act, near to one another or far apart.

use arbitrary::{Result, Unstructured};

/// Warps this far apart reach the same lanes of tensor memory.
const SAME_QUARTER: usize = 4;

/// How far a thread is from the one before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Distance {
    Lane,
    Warp,
    Cta,
    Launch,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Thread {
    pub launch: usize,
    pub cta: usize,
    warp: usize,
    lane: usize,
}

pub struct Script {
    pub is_nvidia: bool,
    /// The CTAs of each launch are one cluster.
    pub is_cluster: bool,
    /// Each thread leads a whole warp of one CTA, which holds the first 32 columns.
    pub has_tensor_memory: bool,
    pub threads: Vec<Thread>,
    pub kernels: Vec<Kernel>,
    pub globals: String,
    names: usize,
}

#[derive(Default)]
pub struct Kernel {
    /// Of its launch, beyond its shape.
    pub attributes: String,
    variables: String,
    setup: String,
    /// Each starts with a step that all take, such as a barrier.
    sections: Vec<Section>,
}

#[derive(Default)]
struct Section {
    of_all: String,
    /// Each with whether the thread's whole warp runs it.
    steps: Vec<(Thread, bool, String)>,
}

impl Thread {
    pub fn distance(self, other: Thread) -> Distance {
        match () {
            _ if self.launch != other.launch => Distance::Launch,
            _ if self.cta != other.cta => Distance::Cta,
            _ if self.warp != other.warp => Distance::Warp,
            _ => Distance::Lane,
        }
    }

    /// How it names a shared variable of the other's CTA.
    pub fn reach(self, name: &str, owner: Thread) -> String {
        if self.cta == owner.cta { name.to_owned() } else { format!("{name}@{}", owner.cta) }
    }
}

impl Script {
    pub fn new(count: usize, bytes: &mut Unstructured) -> Result<Script> {
        use Distance::*;
        let is_nvidia = bytes.ratio(7, 8)?;
        let has_tensor_memory = is_nvidia && bytes.ratio(1, 6)?;
        let distances: &[Distance] = match bytes.int_in_range(0..=7)? {
            _ if has_tensor_memory => &[Warp],
            0 if is_nvidia => &[Lane, Lane, Warp],
            0 | 1 => &[Warp],
            2 | 3 => &[Cta],
            4 | 5 => &[Warp, Cta],
            6 => &[Launch],
            _ => &[Warp, Cta, Launch, Launch],
        };
        let stride = if has_tensor_memory { SAME_QUARTER } else { 1 };
        let mut threads = vec![Thread::default()];
        for index in 1..count {
            let Thread { launch, cta, warp, lane } = threads[index - 1];
            threads.push(match bytes.choose(distances)? {
                Lane => Thread { launch, cta, warp, lane: lane + 1 },
                Warp => Thread { launch, cta, warp: warp + stride, lane: 0 },
                Cta => Thread { launch, cta: cta + 1, ..Thread::default() },
                Launch => Thread { launch: launch + 1, ..Thread::default() },
            });
        }
        let kernel = |_| Kernel { sections: vec![Section::default()], ..Kernel::default() };
        Ok(Script {
            is_nvidia,
            is_cluster: is_nvidia && threads.iter().any(|it| it.cta > 0) && bytes.ratio(2, 3)?,
            has_tensor_memory,
            kernels: (0..=threads[count - 1].launch).map(kernel).collect(),
            threads,
            globals: String::new(),
            names: 0,
        })
    }

    pub fn share_memory(&self, a: Thread, b: Thread) -> bool {
        a.distance(b) <= if self.is_cluster { Distance::Cta } else { Distance::Warp }
    }

    pub fn all_share_memory(&self) -> bool {
        self.threads.iter().all(|&it| self.share_memory(it, self.threads[0]))
    }

    pub fn has_one_thread_to_a_warp(&self) -> bool {
        self.threads.iter().all(|it| it.lane == 0)
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn global(&mut self, stem: &str, ty: &str) -> String {
        let name = self.name(stem);
        self.globals += &format!("global {name}: {ty}\n");
        name
    }

    /// A variable of the thread's CTA. `setup` runs before all steps, with `NAME` for it.
    pub fn shared(&mut self, owner: Thread, stem: &str, ty: &str, setup: &str) -> String {
        let name = self.name(stem);
        let kernel = &mut self.kernels[owner.launch];
        kernel.variables += &format!("    shared {name}: {ty}\n");
        if !setup.is_empty() {
            let setup = setup.replace("NAME", &name);
            kernel.setup += &format!("    if cta == {} && tid == 0 {{ {setup} }}\n", owner.cta);
        }
        name
    }

    pub fn mbarrier(&mut self, owner: Thread, count: usize) -> String {
        self.shared(owner, "m", "mbarrier", &format!("mbarrier_init(NAME, {count})"))
    }

    /// Shared memory of this type, filled through the async proxy in one step.
    pub fn tile(&mut self, ty: &str, bytes: usize) -> String {
        let (owner, source) = (self.threads[0], self.global("ones", &format!("{ty} = 1")));
        let full = self.mbarrier(owner, 1);
        let setup = format!(
            "arrive({full}, expect_tx={bytes}); copy_bulk(NAME, {source}, mbarrier={full}); wait({full}, 0)"
        );
        self.shared(owner, "tile", ty, &setup)
    }

    fn push(&mut self, thread: Thread, is_whole_warp: bool, text: &str) {
        let section = self.kernels[thread.launch].sections.last_mut().expect("it starts with one");
        section.steps.push((thread, is_whole_warp, text.to_owned()));
    }

    pub fn step(&mut self, thread: Thread, text: &str) {
        self.push(thread, false, text);
    }

    pub fn step_of_warp(&mut self, thread: Thread, text: &str) {
        self.push(thread, true, text);
    }

    /// All the threads of a launch run it, after the steps so far.
    pub fn step_of_all(&mut self, launch: usize, text: &str) {
        self.kernels[launch].sections.push(Section { of_all: text.to_owned(), steps: Vec::new() });
    }

    /// A barrier for just the warps that act, since each further one multiplies the schedules.
    pub fn barrier_of_acting_warps(&self) -> String {
        let count = 32 * self.threads.len();
        format!("barrier cta id=15 count={count} when warp % {SAME_QUARTER} == 0")
    }

    pub fn text(&self, is_strict: bool, bytes: &mut Unstructured) -> Result<String> {
        let target = match () {
            _ if self.has_tensor_memory => "sm_100",
            _ if self.is_nvidia => "sm_90",
            _ => "gfx942",
        };
        let strict = if is_strict { "strict\n" } else { "" };
        let mut text = format!("target {target}\n{strict}{}", self.globals);
        for launch in 0..self.kernels.len() {
            text += &self.kernel(launch, bytes)?;
        }
        Ok(text)
    }

    fn kernel(&self, launch: usize, bytes: &mut Unstructured) -> Result<String> {
        let Kernel { attributes, variables, setup, sections } = &self.kernels[launch];
        let count = |part: fn(&Thread) -> usize| {
            self.threads.iter().filter(|it| it.launch == launch).map(part).fold(0, usize::max) + 1
        };
        let (ctas, warps, lanes) = (count(|it| it.cta), count(|it| it.warp), count(|it| it.lane));
        let is_cluster = self.is_cluster && ctas > 1;
        let grid = match ctas {
            1 => String::new(),
            _ if is_cluster => format!("grid {ctas} cluster {ctas} "),
            _ => format!("grid {ctas} cooperative "),
        };
        let block = if warps > 1 { format!("{warps} * warp_width") } else { lanes.to_string() };
        let mut text = format!("\nkernel k{launch} {grid}block {block} {attributes} {{\n");
        text += variables;
        text += setup;
        let shares = is_cluster && !variables.is_empty();
        if self.has_tensor_memory {
            text += "    shared base: u32\n    if warp == 0 { tmem_alloc(base, 32) }\n";
            text += &format!("    {}\n", self.barrier_of_acting_warps());
        } else if shares {
            text += "    barrier cluster\n";
        } else if !setup.is_empty() {
            text += "    barrier cta\n";
        }
        for section in sections {
            text += &section.text(bytes)?;
        }
        Ok(text + if shares { "    barrier cluster\n}\n" } else { "}\n" })
    }
}

impl Section {
    /// The threads come in any order, as the order of the code decides who runs first.
    fn text(&self, bytes: &mut Unstructured) -> Result<String> {
        let of_all = &self.of_all;
        let mut text = if of_all.is_empty() { String::new() } else { format!("    {of_all}\n") };
        let mut threads = Vec::from_iter(self.steps.iter().map(|step| step.0));
        while !threads.is_empty() {
            let thread @ Thread { cta, warp, lane, .. } = *bytes.choose(&threads)?;
            threads.retain(|&other| other != thread);
            let steps = Vec::from_iter(self.steps.iter().filter(|step| step.0 == thread));
            for run in steps.chunk_by(|a, b| a.1 == b.1) {
                text += &match run[0].1 {
                    true => format!("    if cta == {cta} && warp == {warp} {{\n"),
                    false => {
                        format!("    if cta == {cta} && tid == {warp} * warp_width + {lane} {{\n")
                    }
                };
                run.iter().for_each(|step| text += &format!("        {}\n", step.2));
                text += "    }\n";
            }
        }
        Ok(text)
    }
}
