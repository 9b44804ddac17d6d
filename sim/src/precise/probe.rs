//! A probe: what to watch in one run, the order to give two of its accesses, and what was seen.

use hashbrown::HashMap;

use super::Position;
use crate::code::Pc;
use crate::incident::{Actor, ByteRange, Site};
use crate::order::{Classes, View};

/// One execution of one step by one lane, named in the same way in every schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub cta: u32,
    pub warp: u16,
    pub lane: usize,
    pub pc: Pc,
    /// From 1.
    pub execution: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Steer {
    #[default]
    Freely,
    /// Keeps one access back until the other has run, or nothing else can.
    Hold { held: Point, until: Point },
    /// Lets a read see this value of the focus, as a racing read may.
    Show { reader: Point, value: u128 },
}

#[derive(Clone)]
pub struct Event {
    /// For an access, by the agent that makes it.
    pub actor: Actor,
    /// The CTA and the warp that ran the step, and all their lanes that did.
    pub warp: (u32, u16),
    pub lanes: u64,
    pub position: Position,
    pub what: What,
    /// What the warp's lanes knew as the step began, or as they left its barrier.
    pub views: Classes<View>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    /// Of the focus, or a strong one. The value is what it read or left.
    Access {
        byte_range: ByteRange,
        value: u128,
        before: Option<u128>,
        is_strong: bool,
        point: Option<Point>,
    },
    /// A step that synchronises.
    Runs,
    Departs,
    Parks,
    Fails,
    Exits,
}

#[derive(Default)]
pub struct Probe {
    /// Some launch among those that it is about.
    pub launch: usize,
    /// At most sixteen bytes.
    pub focus: Option<ByteRange>,
    /// The steps whose executions are counted.
    pub sites: Vec<Site>,
    /// The warps whose synchronisation is logged.
    pub warps: Vec<(u32, u16)>,
    pub steer: Steer,
    pub events: Vec<Event>,
    pub(super) executions: HashMap<(u32, u16, Pc), [u32; 64]>,
    pub(super) is_released: bool,
    /// While a counted step runs: a point of it, where it is, and what the focus held before.
    pub(super) current: Option<(Point, Option<u128>)>,
    pub(super) positions: HashMap<(u32, u16, Pc), Position>,
}

impl Probe {
    pub fn new(
        launch: usize,
        focus: Option<ByteRange>,
        sites: Vec<Site>,
        warps: Vec<(u32, u16)>,
        steer: Steer,
    ) -> Self {
        Probe { launch, focus, sites, warps, steer, ..Probe::default() }
    }

    /// Forgets a pass that is about to be run again.
    pub fn rewind(&mut self) {
        let Probe { launch, focus, sites, warps, steer, .. } = std::mem::take(self);
        *self = Probe::new(launch, focus, sites, warps, steer);
    }

    pub(super) fn point(&self, (cta, warp): (u32, u16), pc: Pc, lane: usize) -> Option<Point> {
        self.executions.get(&(cta, warp, pc)).map(|counts| Point {
            cta,
            warp,
            lane,
            pc,
            execution: counts[lane],
        })
    }

    /// Whether this point is one of these lanes' latest executions of a step.
    pub(super) fn is_among(&self, point: Point, warp: (u32, u16), pc: Pc, lanes: u64) -> bool {
        lanes >> point.lane & 1 == 1 && self.point(warp, pc, point.lane) == Some(point)
    }
}
