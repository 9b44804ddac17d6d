//! Launches that may overlap run one after another here. This finds the bytes that two of them
//! contest, unless their streams order them.

use hashbrown::HashMap;

use super::RerunSetting;
use super::block::{Block, Meetings};
use super::footprint::Bitmap;
use super::setup::Setup;

/// A longer list of launches is not searched for those that a new one stands for.
const SHORT_LIST: usize = 64;

/// What the earlier launches of a phase did. Launches are counted among those of the topology.
#[derive(Default)]
pub struct History {
    /// By buffer: the launches that read it untracked, and those that wrote to it.
    users: HashMap<u32, [Vec<usize>; 2]>,
    /// By buffer and block.
    blocks: HashMap<(u32, usize), BlockHistory>,
    /// By recorded buffer, then block.
    records: HashMap<u32, Vec<Meetings>>,
    pub rerun_settings: Vec<RerunSetting>,
}

/// What all the launches touched, and what each did that no later one stands for.
type BlockHistory = (Touched, Vec<(usize, Touched)>);

#[derive(Default)]
struct Touched {
    read: Bitmap,
    written: Bitmap,
}

impl Touched {
    fn conflicts_with(&self, other: &Touched) -> bool {
        self.written.meets(&other.written)
            || self.written.meets(&other.read)
            || self.read.meets(&other.written)
    }

    fn join(&mut self, other: &Touched) {
        self.read.join(&other.read);
        self.written.join(&other.written);
    }
}

impl History {
    pub fn take_records(&mut self, buffer: u32) -> Vec<Meetings> {
        self.records.remove(&buffer).unwrap_or_default()
    }

    pub fn add_reader(&mut self, setup: &Setup, buffer: u32) {
        if setup.topology.plans.len() > 1 {
            self.add_user(setup, buffer, false);
        }
    }

    fn add_user(&mut self, setup: &Setup, buffer: u32, writes: bool) {
        let users = self.users.entry(buffer).or_default();
        if users[usize::from(writes)].last() == Some(&setup.launch) {
            return;
        }
        if !users[usize::from(!writes)].iter().all(|&other| setup.follows(other)) {
            self.rerun_settings.push(RerunSetting::Written(buffer));
        }
        let alike = &mut users[usize::from(writes)];
        if alike.len() < SHORT_LIST {
            alike.retain(|&other| !setup.follows(other));
        }
        alike.push(setup.launch);
    }

    pub fn add_block(&mut self, setup: &Setup, place @ (buffer, _): (u32, usize), block: Block) {
        if setup.topology.plans.len() == 1 {
            return;
        } else if setup.rerun_settings.recorded.contains(&buffer) {
            return self.records.entry(buffer).or_default().push(block.meetings);
        }
        let (read, written) = block.into_touched();
        let mut new = Touched { read, written };
        if !new.written.is_empty() {
            self.add_user(setup, buffer, true);
        } else if new.read.is_empty() {
            return;
        }
        let (all, launches) = self.blocks.entry(place).or_default();
        if all.conflicts_with(&new) {
            if launches
                .iter()
                .any(|(other, old)| !setup.follows(*other) && old.conflicts_with(&new))
            {
                self.rerun_settings.push(RerunSetting::Recorded(buffer));
            }
            // Whatever follows this launch follows those too.
            launches
                .extract_if(.., |(other, _)| setup.follows(*other))
                .for_each(|(_, old)| new.join(&old));
        }
        all.join(&new);
        launches.push((setup.launch, new));
    }
}
