//! What a release leaves for the acquires that are in its scope (P14 to P17, G3, G7).

use std::sync::Arc;

use warpsift_ir::{Covers, Scope, Spaces};

use super::{Channel, Channels, CtaClock, Topology, View, Who};

/// How many places a lane remembers having released. Forgetting one can only add a finding.
const PLACES_REMEMBERED: usize = 16;

/// What a message travels through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    SharedFlag,
    GlobalFlag,
    Barrier,
}

impl Via {
    /// What an operation limited to one space can order through it.
    pub fn own_space(self) -> Spaces {
        Spaces { shared: self == Via::SharedFlag, global: self == Via::GlobalFlag }
    }
}

/// A release that awaits a flag or a barrier to carry it.
#[derive(Clone, PartialEq)]
pub struct Release {
    pub view: View,
    /// The own past of each lane that ran it. A lane publishes only its own.
    pub own: CtaClock,
    /// A release write carries over to later strong writes of the same place alone (P14).
    pub only_at: Option<u64>,
    pub scope: Scope,
    pub channels: Channels,
    pub one_space: bool,
    /// It gives only the order that the hardware is assumed to (G12).
    pub assumed: bool,
    pub covers: Covers,
}

/// A lane's release fences that no later one has made redundant.
#[derive(Clone, Default, PartialEq)]
pub struct Releases(Vec<Release>);

impl Releases {
    pub fn with(&self, new: Release) -> Self {
        let is_redundant = |old: &Release| {
            let same_kind = (old.one_space, old.assumed, old.covers)
                == (new.one_space, new.assumed, new.covers);
            same_kind
                && new.only_at.is_none_or(|_| old.only_at == new.only_at)
                && old.scope <= new.scope
                && old.channels & new.channels == old.channels
        };
        let mut kept: Vec<Release> =
            self.0.iter().filter(|old| !is_redundant(old)).cloned().collect();
        if kept.iter().filter(|old| old.only_at.is_some()).count() == PLACES_REMEMBERED {
            kept.remove(kept.iter().position(|old| old.only_at.is_some()).unwrap_or(0));
        }
        kept.push(new);
        Releases(kept)
    }

    /// Those that a write to this place carries; with no place, those that a barrier does.
    pub fn carried_by(&self, place: Option<u64>) -> impl Iterator<Item = &Release> {
        self.0
            .iter()
            .filter(move |release| release.only_at.is_none_or(|_| release.only_at == place))
    }
}

/// All the releases whose scope holds one warp, CTA, cluster or device.
#[derive(Clone, PartialEq)]
struct Entry {
    level: Scope,
    domain: (u32, u16),
    via: Via,
    assumed: bool,
    view: View,
}

#[derive(Clone, Default)]
pub struct Message(Option<Arc<Vec<Entry>>>);

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.entries() == other.entries()
    }
}

impl Message {
    fn entries(&self) -> &[Entry] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    fn add(&mut self, new: Entry) {
        let key = |entry: &Entry| (entry.level, entry.domain, entry.via, entry.assumed);
        let entries = Arc::make_mut(self.0.get_or_insert_default());
        match entries.iter_mut().find(|old| key(old) == key(&new)) {
            Some(old) => old.view = new.view.join(&old.view, Channels::ALL),
            None => entries.push(new),
        }
    }

    /// Leaves a view for every acquire of at least this scope around `owner`.
    pub fn give(&mut self, owner: Who, level: Scope, via: Via, view: View) {
        self.add(Entry { level, domain: owner.domain(level), via, assumed: false, view });
    }

    /// Adds the release of these lanes.
    pub fn publish(
        &mut self,
        topology: &Topology,
        who: Who,
        lanes: u64,
        release: &Release,
        via: Via,
    ) {
        use Channel::*;
        let Release { scope, mut channels, mut assumed, covers, .. } = *release;
        if release.one_space {
            channels = channels & Channels::of_spaces(via.own_space());
        }
        let own = release.own.only(if covers == Covers::Copies { 0 } else { lanes });
        let only_init = channels == Channels::of(&[BarrierInit]);
        let mut view = release.view.with(
            if only_init { channels } else { channels & Channels::PRIMARY },
            who.cta,
            &own,
        );
        view = view.only(channels);
        if covers == Covers::StrongAccesses {
            view = view.plus(Unacquired, &view[Global]).only(Channels::of(&[Unacquired]));
            assumed = false;
        } else if assumed {
            view = view.plus(AssumedShared, &view[Shared]).plus(AssumedGlobal, &view[Global]);
            view = view.only(Channels::of(&[AssumedShared, AssumedGlobal]));
        }
        for level in topology.meeting_levels(scope) {
            self.add(Entry { level, domain: who.domain(level), via, assumed, view: view.clone() });
        }
    }

    pub fn join(&mut self, other: &Message) {
        if self.is_empty() {
            self.clone_from(other);
        } else {
            other.entries().iter().for_each(|entry| self.add(entry.clone()));
        }
    }

    /// Adds only what another message tells of one CTA.
    pub fn join_of_cta(&mut self, other: &Message, cta: u32) {
        other
            .entries()
            .iter()
            .for_each(|entry| self.add(Entry { view: entry.view.of_cta(cta), ..*entry }));
    }

    /// Adds only what another message tells on some channels.
    pub fn join_channels(&mut self, other: &Message, channels: Channels) {
        let entries = other.entries().iter();
        entries.for_each(|entry| self.add(Entry { view: entry.view.only(channels), ..*entry }));
    }

    /// Adds the part of another message that `who` could acquire.
    pub fn observe(&mut self, other: &Message, who: Who) {
        let in_scope =
            other.entries().iter().filter(|entry| entry.domain == who.domain(entry.level));
        in_scope.for_each(|entry| self.add(entry.clone()));
    }

    /// `view`, after an acquire at `scope` of the channels that `wanted` gives for each way in.
    pub fn acquire(
        &self,
        view: &View,
        who: Who,
        scope: Scope,
        assumed: bool,
        wanted: impl Fn(Via) -> Channels,
    ) -> View {
        let pairs = |entry: &&Entry| {
            entry.level <= scope
                && entry.assumed == assumed
                && entry.domain == who.domain(entry.level)
        };
        self.entries()
            .iter()
            .filter(pairs)
            .fold(view.clone(), |view, entry| view.join(&entry.view, wanted(entry.via)))
    }

    /// Drops what only finished CTAs could have acquired, so that a long chain stays short.
    pub fn forget_finished(&mut self, is_resident: impl Fn(u32) -> bool) {
        const WORTH_IT: usize = 8;
        if let Some(entries) = self.0.as_mut().filter(|entries| entries.len() > WORTH_IT) {
            Arc::make_mut(entries)
                .retain(|entry| entry.level > Scope::Cluster || is_resident(entry.domain.0));
        }
    }
}
