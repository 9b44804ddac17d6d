//! The scenarios' twins, written once for both peers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Defines `run(protocol, threads)` over a peer's atomics and threads, and its way to keep data.
macro_rules! twins {
    ($peer:ident, $data:ty) => {
        use $peer::sync::atomic::AtomicU32;
        use $peer::thread::{spawn, yield_now};

        use super::*;

        struct Memory {
            first: AtomicU32,
            second: AtomicU32,
            cells: Vec<$data>,
        }

        fn spin(until: impl Fn() -> bool) {
            while !until() {
                yield_now();
            }
        }

        fn thread(protocol: Protocol, Memory { first, second, cells }: &Memory, me: usize) {
            let count = cells.len();
            match protocol {
                Protocol::MessagePassing if me == 0 => {
                    cells[0].set(42);
                    first.store(1, Release);
                }
                Protocol::MessagePassing => {
                    assert!(first.load(Acquire) == 0 || cells[0].get() == 42)
                }
                Protocol::SpinLock => {
                    spin(|| first.compare_exchange(0, 1, Acquire, Acquire).is_ok());
                    cells[0].set(cells[0].get() + 1);
                    first.store(0, Release);
                }
                Protocol::TicketLock => {
                    let ticket = first.fetch_add(1, Relaxed);
                    spin(|| second.load(Acquire) == ticket);
                    cells[0].set(cells[0].get() + 1);
                    second.store(ticket + 1, Release);
                }
                Protocol::CounterBarrier => {
                    cells[me].set(42);
                    first.fetch_add(1, Release);
                    spin(|| first.load(Acquire) == count as u32);
                    assert_eq!(cells[(me + 1) % count].get(), 42);
                }
            }
        }

        pub fn run(protocol: Protocol, threads: usize) {
            let cells = (0..threads).map(|_| Default::default()).collect();
            let memory =
                Arc::new(Memory { first: AtomicU32::new(0), second: AtomicU32::new(0), cells });
            for me in 1..threads {
                let memory = memory.clone();
                spawn(move || thread(protocol, &memory, me));
            }
            thread(protocol, &memory, 0);
        }
    };
}

#[derive(Clone, Copy)]
pub enum Protocol {
    MessagePassing,
    SpinLock,
    TicketLock,
    CounterBarrier,
}

pub mod on_loom {
    /// Data that loom checks for races.
    #[derive(Default)]
    struct Data(loom::cell::Cell<u32>);

    impl Data {
        fn get(&self) -> u32 {
            self.0.get()
        }

        fn set(&self, value: u32) {
            self.0.set(value);
        }
    }

    twins!(loom, Data);
}

pub mod on_shuttle {
    /// Data that costs shuttle nothing: it looks for no races, and this is no scheduling point.
    #[derive(Default)]
    struct Data(std::sync::atomic::AtomicU32);

    impl Data {
        fn get(&self) -> u32 {
            self.0.load(Relaxed)
        }

        fn set(&self, value: u32) {
            self.0.store(value, Relaxed);
        }
    }

    twins!(shuttle, Data);
}
