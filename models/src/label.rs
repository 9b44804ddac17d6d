//! What a model can see of an event: its sets and its scope.

use warpsift_ir::{Order, Scope};

macro_rules! tags {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Tag { $($variant,)* }

        impl Tag {
            /// Each with its name in a `.cat` file.
            pub const NAMED: &[(&str, Tag)] = &[$(($name, Tag::$variant)),*];
        }
    };
}

tags! {
    Read "R",
    Write "W",
    Initial "IW",
    Fence "F",
    Barrier "BAR",
    Atomic "ATOM",
    Acquire "ACQ",
    Release "REL",
    SeqCst "SC",
    Reduction "RED",
    Global "GLOBAL",
    Local "LOCAL",
    OneSpace "ONE_AS",
    PlainLocation "NAL",
    ProxyFence "PROXY",
    Generic "GEN",
    Texture "TEX",
    Surface "SUR",
    Constant "CON",
    Alias "ALIAS",
    NonPrivate "NONPRIV",
    Available "AV",
    Visible "VIS",
    MakesAvailable "SEMAV",
    MakesVisible "SEMVIS",
    DeviceAvailable "AVDEVICE",
    DeviceVisible "VISDEVICE",
    Class0 "SC0",
    Class1 "SC1",
    Class2 "SC2",
    Class3 "SC3",
    NamesClass0 "SEMSC0",
    NamesClass1 "SEMSC1",
    NamesClass2 "SEMSC2",
    NamesClass3 "SEMSC3",
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    tags: u64,
    pub scope: Option<Scope>,
}

impl Label {
    pub fn access(order: Order, scope: Scope) -> Self {
        match order {
            Order::Weak => Label::default(),
            _ => Label::ordered(order, scope).with(Tag::Atomic),
        }
    }

    pub fn fence(order: Order, scope: Scope) -> Self {
        Label::ordered(order, scope).with(Tag::Fence)
    }

    fn ordered(order: Order, scope: Scope) -> Self {
        Label { tags: 0, scope: Some(scope) }
            .with_if(order.acquires(), Tag::Acquire)
            .with_if(order.releases(), Tag::Release)
            .with_if(order == Order::SeqCst, Tag::SeqCst)
    }

    pub fn order(self) -> Order {
        match (self.has(Tag::Acquire), self.has(Tag::Release)) {
            _ if self.has(Tag::SeqCst) => Order::SeqCst,
            (true, true) => Order::AcqRel,
            (true, false) => Order::Acquire,
            (false, true) => Order::Release,
            (false, false) if self.has(Tag::Atomic) => Order::Relaxed,
            (false, false) => Order::Weak,
        }
    }

    pub fn has(self, tag: Tag) -> bool {
        self.tags >> tag as u32 & 1 == 1
    }

    pub fn with(self, tag: Tag) -> Self {
        self.with_if(true, tag)
    }

    pub fn with_if(self, condition: bool, tag: Tag) -> Self {
        Label { tags: self.tags | u64::from(condition) << tag as u32, ..self }
    }

    pub fn with_tags_of(self, other: Label) -> Self {
        Label { tags: self.tags | other.tags, ..self }
    }

    /// The read of an instruction with this label.
    pub(crate) fn reading(self) -> Self {
        self.without(&[Tag::Release, Tag::Available, Tag::MakesAvailable]).with(Tag::Read)
    }

    pub(crate) fn writing(self) -> Self {
        self.without(&[Tag::Acquire, Tag::Visible, Tag::MakesVisible]).with(Tag::Write)
    }

    fn without(self, tags: &[Tag]) -> Self {
        Label { tags: tags.iter().fold(self.tags, |left, &tag| left & !(1 << tag as u32)), ..self }
    }
}
