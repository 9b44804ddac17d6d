//! The user's own names for launches, threads and places.

use bitvec::vec::BitVec;
use warpsift_ir::{Buffer, Language, Op, Ordering, Program, Queue, Scope, Title, file_name};

use crate::bits::lowest;
use crate::code::Step;
use crate::incident::{Actor, Site};
use crate::plan::Plan;
use crate::{Label, Location, Participant};

/// Of an instruction's text.
const MOST_CHARACTERS: usize = 100;

pub const ACCESS: &str = "access";

pub const COMMIT: &str = "commit";

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub plans: &'a [Plan],
    pub buffers: &'a [Buffer],
    /// By launch and step.
    pub reached: &'a [BitVec],
}

/// Such as "lanes 0 to 15 and 31".
pub fn lanes(mask: u64) -> String {
    let all: Vec<usize> = crate::bits::ones(mask).collect();
    let run = |run: &[usize]| {
        if run.len() > 1 {
            format!("{} to {}", run[0], run[run.len() - 1])
        } else {
            run[0].to_string()
        }
    };
    let mut runs: Vec<String> = all.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    match (runs.len(), runs.pop()) {
        (2..=3, Some(last)) => format!("lanes {} and {last}", runs.join(", ")),
        (1, Some(only)) => format!("lane{} {only}", if all.len() == 1 { "" } else { "s" }),
        _ => format!("lanes {mask:#x}"),
    }
}

pub fn what_it_is(op: &Op) -> Option<&'static str> {
    let effects = op.effects();
    match effects.orders {
        Some(Ordering::Barrier | Ordering::Mbarrier) => Some("barrier"),
        Some(Ordering::Fence | Ordering::ProxyFence) => Some("fence"),
        Some(Ordering::Wait) => Some("wait"),
        // A wave's counter has no commit in the user's code.
        Some(Ordering::Commit) => (*op != Op::Commit(Queue::Warp)).then_some(COMMIT),
        None => (effects.touches_memory() && !matches!(op, Op::Matrix(_))).then_some(ACCESS),
    }
}

pub fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::Thread => "thread",
        Scope::Warp => "warp",
        Scope::Cta => "CTA",
        Scope::Cluster => "cluster",
        Scope::Device => "device",
        Scope::System => "system",
    }
}

impl<'a> Names<'a> {
    pub fn program(&self, site: Site) -> &'a Program {
        &self.plans[site.launch].launch.module.program
    }

    pub fn op(&self, site: Site) -> Option<&'a Op> {
        if let Some(Step::Op(op, _)) = self.plans[site.launch].code.steps.get(site.pc as usize) {
            Some(op)
        } else {
            None
        }
    }

    pub fn origins(&self, site: Site) -> &'a [warpsift_ir::Origin] {
        &self.plans[site.launch].code.sites[site.pc as usize].origins
    }

    pub fn location(&self, site: Site) -> Location {
        let sources = &self.program(site).sources;
        Location::new(sources, sources.place(self.origins(site)))
    }

    pub fn label(&self, site: Site, label: impl Into<String>) -> Label {
        Label { location: self.location(site), label: label.into() }
    }

    /// The index of its thread in its CTA, unless a barrier's copies stand for it.
    pub fn thread_index(&self, actor: Actor) -> Option<u32> {
        let width = self.plans[actor.site.launch].warp_width as u32;
        actor
            .epoch
            .agent
            .warp()
            .map(|warp| u32::from(warp) * width + lowest(actor.epoch.lanes) as u32)
    }

    /// Such as "on line 5", or with its file unless all of `beside` lie in that one. On the line of
    /// one of those, it is a line of the library that tells.
    pub fn at(&self, site: Site, beside: &[Site]) -> String {
        let (sources, mut own) = (&self.program(site).sources, self.location(site));
        let others = Vec::from_iter(beside.iter().map(|&other| self.location(other)));
        if others.iter().any(|other| (&other.file, other.line) == (&own.file, own.line)) {
            own = Location::new(
                sources,
                sources.stack(self.origins(site)).into_iter().next().unwrap_or_default(),
            );
        }
        match others.iter().all(|other| other.file == own.file) {
            true => format!("on line {}", own.line),
            false => format!("at {}:{}", file_name(&own.file), own.line),
        }
    }

    /// Without its namespaces and template arguments.
    pub fn kernel(&self, launch: usize) -> &'a str {
        let launch = &self.plans[launch].launch;
        let name = &launch.module.program.function(launch.kernel).name;
        name.split('<').next().and_then(|stem| stem.rsplit("::").next()).unwrap_or(name)
    }

    /// Such as "CTA 1", with its launch and its device where there are several.
    pub fn cta(&self, launch: usize, cta: u32) -> String {
        let plan = &self.plans[launch];
        let number = match &plan.launch.title {
            Title::Position => launch as u64 + 1,
            Title::Number(number) => *number,
            Title::Other(title) => return title.clone(),
        };
        let mut parts = Vec::new();
        let kernels = || self.plans.iter().filter(|it| !matches!(it.launch.title, Title::Other(_)));
        if kernels().any(|other| other.launch.device != plan.launch.device) {
            parts.push(format!("device {}", plan.launch.device));
        }
        if kernels().nth(1).is_some() {
            parts.push(format!("launch {number} (`{}`)", self.kernel(launch)));
        }
        let (place, grid, cluster) =
            (plan.cta_coordinates(cta), plan.launch.grid, plan.launch.cluster);
        if plan.launch.module.program.is_tiled {
            let [place, grid] =
                [place, grid].map(|it| std::array::from_fn(|axis| it[axis] / cluster[axis]));
            parts.push(format!("program_id {}", coordinates(place, grid)));
            parts.extend(
                (plan.cluster_size > 1).then(|| format!("CTA {}", cta % plan.cluster_size)),
            );
        } else {
            parts.push(format!("CTA {}", coordinates(place, grid)));
        }
        parts.join(", ")
    }

    /// Such as "CTA 1, thread 0".
    pub fn thread(&self, actor: Actor) -> String {
        let launch = &self.plans[actor.site.launch].launch;
        let cta = self.cta(actor.site.launch, actor.cta);
        match self.thread_index(actor).filter(|_| !matches!(launch.title, Title::Other(_))) {
            Some(thread) => format!(
                "{cta}, thread {}",
                coordinates(warpsift_ir::coordinates(thread, launch.block), launch.block)
            ),
            None => cta,
        }
    }

    pub fn participant(&self, actor: Actor, label: String) -> Participant {
        let (sources, origins) = (&self.program(actor.site).sources, self.origins(actor.site));
        Participant {
            location: self.location(actor.site),
            label,
            launch: actor.site.launch,
            cta: actor.cta,
            thread: self.thread_index(actor).unwrap_or(0),
            device: self.plans[actor.site.launch].launch.device,
            stack: sources
                .stack(origins)
                .into_iter()
                .map(|it| Location::new(sources, it))
                .collect(),
            instruction: self.instruction(actor.site),
            origins: origins.to_vec(),
        }
    }

    fn instruction(&self, site: Site) -> Option<Label> {
        let program = Some(self.program(site)).filter(|it| it.language != Language::Scenario)?;
        let origin = *self.origins(site).first()?;
        let location = Location::new(&program.sources, program.sources.place_in_input(origin));
        let text = location.text.as_deref()?.get(origin.span())?.split(", !").next()?;
        let mut label = Vec::from_iter(text.trim_end_matches(';').split_whitespace()).join(" ");
        // A long list of registers says nothing.
        while let Some((start, end)) = long_list(&label) {
            label.replace_range(start..end, "...");
        }
        Some(Label { location, label: label.chars().take(MOST_CHARACTERS).collect() })
    }
}

/// What stands between the first braces that hold more than four items.
fn long_list(text: &str) -> Option<(usize, usize)> {
    let lists =
        text.match_indices('{').filter_map(|(at, _)| Some((at + 1, at + text[at..].find('}')?)));
    lists.into_iter().find(|&(start, end)| text[start..end].matches(',').count() >= 4)
}

/// As few coordinates as the shape has.
fn coordinates([x, y, z]: [u32; 3], shape: [u32; 3]) -> String {
    match shape {
        [_, 1, 1] => x.to_string(),
        [_, _, 1] => format!("({x}, {y})"),
        _ => format!("({x}, {y}, {z})"),
    }
}
