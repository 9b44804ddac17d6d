//! A lane's knowledge, one clock for each kind of order.

use std::ops::{BitAnd, BitOr, Index};
use std::sync::Arc;

use smallvec::SmallVec;
use warpsift_ir::Spaces;

use super::{Clock, CtaClock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Happens-before, for accesses to each space.
    Shared,
    Global,
    /// Bare execution order, which a barrier gives even when it fences nothing (C3).
    Execution,
    /// What was known at an async proxy fence on the path (A12).
    ProxyShared,
    ProxyGlobal,
    /// What was known at a CTA barrier on the path (A14, G14).
    PastBarrier,
    /// What an acquire would have given after a read that had none (I6).
    Unacquired,
    /// Writes that a load cannot miss, though they do not happen before it (G1, P22).
    Coherent,
    /// Order that the hardware gives and the model does not (G12, G13).
    AssumedShared,
    AssumedGlobal,
    /// What preceded a remote arrive, whatever its scope (M16).
    Freed,
    /// What was known at a tensor-map release that reaches the whole device, or all devices (A15).
    MapReleased,
    MapReleasedToSystem,
    /// What was known at a fence or a commit that releases tensor memory (T14).
    Tensor,
    /// What had run before a relaxed cluster barrier on the path (M17).
    PastRelaxedCluster,
    /// Initialisations of mbarriers (P10).
    BarrierInit,
}

const COUNT: usize = Channel::BarrierInit as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channels(u32);

impl Channels {
    pub const ALL: Self = Self(u32::MAX);
    /// Those that a lane's own events join when it publishes them.
    pub const PRIMARY: Self = Self::of(&[Channel::Shared, Channel::Global, Channel::Execution]);

    pub const fn of(channels: &[Channel]) -> Self {
        match channels {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    /// What a release or an acquire of these spaces passes on.
    pub fn of_spaces(spaces: Spaces) -> Self {
        use Channel::*;
        const SHARED: Channels =
            Channels::of(&[Shared, ProxyShared, AssumedShared, Freed, BarrierInit, Coherent]);
        const GLOBAL: Channels = Channels::of(&[
            Global,
            ProxyGlobal,
            AssumedGlobal,
            MapReleased,
            MapReleasedToSystem,
            Unacquired,
            Coherent,
        ]);
        let all = |wanted: bool, channels: Channels| Self(if wanted { channels.0 } else { 0 });
        Self::of(&[Execution, PastBarrier, Tensor, PastRelaxedCluster])
            | all(spaces.shared, SHARED)
            | all(spaces.global, GLOBAL)
    }

    fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }
}

impl BitOr for Channels {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Channels {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Channels that hold the same events mostly hold the very same clock, which each operation here
/// works on once.
#[derive(Clone, Default)]
pub struct View(Arc<[Clock; COUNT]>);

impl PartialEq for View {
    /// Identity, which implies equality.
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Index<Channel> for View {
    type Output = Clock;

    fn index(&self, channel: Channel) -> &Clock {
        &self.0[channel as usize]
    }
}

impl View {
    /// Replaces each of these channels by `make` of it and of the other view's.
    fn merge(
        &self,
        other: &View,
        channels: Channels,
        make: impl Fn(&Clock, &Clock) -> Clock,
    ) -> View {
        const KEPT: usize = usize::MAX;
        let (mut made, mut last) = (SmallVec::<[Clock; 8]>::new(), None::<usize>);
        let (mut sources, mut is_mine, mut is_theirs) = ([KEPT; COUNT], true, true);
        for (index, (mine, theirs)) in self.0.iter().zip(other.0.iter()).enumerate() {
            if !channels.has(index) {
                is_theirs &= mine.is(theirs);
                continue;
            }
            if !last.is_some_and(|at| self.0[at].is(mine) && other.0[at].is(theirs)) {
                made.push(make(mine, theirs));
                last = Some(index);
            }
            sources[index] = made.len() - 1;
            is_mine &= made[sources[index]].is(mine);
            is_theirs &= made[sources[index]].is(theirs);
        }
        match (is_mine, is_theirs) {
            (true, _) => self.clone(),
            (_, true) => other.clone(),
            _ => View(Arc::new(std::array::from_fn(|index| {
                made.get(sources[index]).unwrap_or(&self.0[index]).clone()
            }))),
        }
    }

    pub fn join(&self, other: &View, channels: Channels) -> View {
        if self == other { self.clone() } else { self.merge(other, channels, Clock::join) }
    }

    pub fn with(&self, channels: Channels, cta: u32, cta_clock: &CtaClock) -> View {
        self.merge(self, channels, |clock, _| clock.with(cta, cta_clock))
    }

    pub fn only(&self, channels: Channels) -> View {
        if channels.0.trailing_ones() as usize >= COUNT {
            return self.clone();
        }
        self.merge(self, Channels(!channels.0), |_, _| Clock::default())
    }

    pub fn of_cta(&self, cta: u32) -> View {
        self.merge(self, Channels::ALL, |clock, _| clock.of_cta(cta))
    }

    /// With one more clock joined into a channel.
    pub fn plus(&self, channel: Channel, clock: &Clock) -> View {
        self.merge(self, Channels::of(&[channel]), |mine, _| mine.join(clock))
    }
}
