//! The user's own names for threads, places, elements and values.

use warpsift_arith::to_f64;
use warpsift_ir::{Buffer, Op, Program, Space, Type};

use crate::bits::lowest;
use crate::code::Step;
use crate::detect::{Actor, Home, Site, Spot};
use crate::plan::Plan;
use crate::{Label, Location, Participant};

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub plans: &'a [Plan],
    pub buffers: &'a [Buffer],
}

/// The part of a variable that a spot falls in.
pub struct Element {
    /// Such as `scratch[3]`.
    pub name: String,
    pub ty: Option<Type>,
    pub spot: Spot,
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

/// Where the type is unknown, bits that make an ordinary float are shown as one.
pub fn value(ty: Option<Type>, size: usize, bits: u128) -> String {
    let bits = bits & u128::MAX >> (128 - 8 * size.clamp(1, 16));
    let is_ordinary =
        |&ty: &Type| ty.bytes() == size && (1e-9..1e12).contains(&to_f64(ty, bits).abs());
    let signed = (bits << (128 - 8 * size.clamp(1, 16))) as i128 >> (128 - 8 * size.clamp(1, 16));
    match ty
        .filter(|ty| ty.bytes() == size)
        .or([Type::F32, Type::F64].into_iter().find(is_ordinary))
    {
        Some(Type::F64) => format!("{:?}", to_f64(Type::F64, bits)),
        Some(ty) if ty.is_float() => format!("{:?}", to_f64(ty, bits) as f32),
        Some(ty) if ty.is_signed() => signed.to_string(),
        Some(_) => bits.to_string(),
        None if size > 1 && signed.unsigned_abs() < 1 << (4 * size).min(24) => signed.to_string(),
        None if size == 1 => bits.to_string(),
        None => format!("{bits:#x}"),
    }
}

impl Element {
    pub fn value(&self, bits: u128) -> String {
        value(self.ty, self.spot.size, bits)
    }
}

impl Home {
    pub fn space(self) -> Space {
        if matches!(self, Home::Shared(_)) { Space::Shared } else { Space::Global }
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
            .stamp
            .agent
            .warp()
            .map(|warp| u32::from(warp) * width + lowest(actor.stamp.lanes) as u32)
    }

    /// Such as "CTA 1", with its kernel where there are several.
    pub fn cta(&self, launch: usize, cta: u32) -> String {
        let plan = &self.plans[launch];
        let place = coordinates(plan.cta_coordinates(cta), plan.launch.grid);
        let name = &plan.launch.module.program.function(plan.launch.kernel).name;
        let is_parallel = |other: &&Plan| other.threads > 1 || other.clusters > 1;
        match self.plans.iter().filter(is_parallel).nth(1) {
            Some(_) => format!("launch {} (`{name}`), CTA {place}", launch + 1),
            None => format!("CTA {place}"),
        }
    }

    /// Such as "CTA 1, thread 0".
    pub fn thread(&self, actor: Actor) -> String {
        let block = self.plans[actor.site.launch].launch.block;
        let cta = self.cta(actor.site.launch, actor.cta);
        match self.thread_index(actor) {
            Some(thread) => format!(
                "{cta}, thread {}",
                coordinates(warpsift_ir::coordinates(thread, block), block)
            ),
            None => cta,
        }
    }

    pub fn participant(&self, actor: Actor, label: String) -> Participant {
        Participant {
            location: self.location(actor.site),
            label,
            launch: actor.site.launch,
            cta: actor.cta,
            thread: self.thread_index(actor).unwrap_or(0),
            input_span: self
                .origins(actor.site)
                .first()
                .map(|origin| origin.span())
                .unwrap_or_default(),
        }
    }

    /// The element at the start of a spot that the step at `site` touches.
    pub fn element(&self, site: Site, spot: Spot) -> Element {
        let (name, declared, start, bytes) = match spot.home {
            Home::Buffer(index) => {
                let buffer = &self.buffers[index as usize];
                (buffer.name.as_str(), Some(buffer.element), 0, buffer.bytes.len())
            }
            Home::Shared(_) => {
                let placed = self.plans[site.launch]
                    .code
                    .shared
                    .iter()
                    .rfind(|placed| placed.bytes.start <= spot.offset);
                placed.map_or(("shared", None, 0, 0), |placed| {
                    let variable = self.program(site).variable(placed.variable);
                    (
                        variable.name.as_str(),
                        variable.element,
                        placed.bytes.start,
                        placed.bytes.len(),
                    )
                })
            }
        };
        let accessed = match self.op(site) {
            Some(Op::MemoryBarrier(_)) => 8,
            op => op.and_then(Op::access).map_or(4, |access| usize::from(access.element_bytes)),
        };
        // Compilers declare most variables as bytes, whatever they hold.
        let ty = declared.filter(|ty| {
            ty.bytes() > 1
                || accessed == 1
                || self.program(site).language == warpsift_ir::Language::Scenario
        });
        let stride = ty.map_or(accessed, Type::bytes);
        let index = (spot.offset - start) / stride;
        let name = if bytes == stride && ty.is_none() {
            name.to_owned()
        } else {
            format!("{name}[{index}]")
        };
        let size = spot.size.min(stride - (spot.offset - start) % stride);
        Element { name, ty, spot: Spot { size, ..spot } }
    }

    pub fn buffer_element(&self, buffer: usize, offset: usize) -> Element {
        let Buffer { name, element, .. } = &self.buffers[buffer];
        let spot = Spot { home: Home::Buffer(buffer as u32), offset, size: element.bytes() };
        Element { name: format!("{name}[{}]", offset / element.bytes()), ty: Some(*element), spot }
    }
}

/// As few coordinates as the shape has.
fn coordinates([x, y, z]: [u32; 3], shape: [u32; 3]) -> String {
    match shape {
        [_, 1, 1] => x.to_string(),
        [_, _, 1] => format!("({x}, {y})"),
        _ => format!("({x}, {y}, {z})"),
    }
}
