//! Threads that use one word in turn, each access in conflict with the one before it.
//!
//! Nothing else orders two neighbours, so the answer is known with no checker: a relay is correct,
//! and one that lacks a part of a handover is not. That also finds a fault in code that both passes
//! share.

use arbitrary::{Result, Unstructured};

use super::script::{Distance, Script, Thread};
use super::template::{CORRECT, mutate, sure_if, vary};

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Load,
    Store,
    Atomic,
    /// `cp.async`, into the word if it is shared, and otherwise out of it.
    Copy,
    BulkRead,
    BulkWrite,
    /// `st.async`, into the CTA of the next thread.
    RemoteStore,
    TensorLoad,
    TensorStore,
    TensorCopy,
    Product,
}

struct Relay {
    script: Script,
    is_strict: bool,
    /// An array of four words, and the thread whose CTA has it, unless it is global.
    data: String,
    home: Option<Thread>,
}

/// One thread's turn.
#[derive(Clone, Copy)]
struct Leg {
    number: usize,
    thread: Thread,
    access: Access,
}

pub fn relay(most_threads: usize, bytes: &mut Unstructured) -> Result<String> {
    let mut script = Script::new(bytes.int_in_range(2..=most_threads)?, bytes)?;
    let is_shared = script.all_share_memory() && bytes.ratio(3, 4)?;
    let home = is_shared.then_some(*bytes.choose(&script.threads)?);
    let data = match home {
        _ if script.has_tensor_memory => String::new(),
        Some(home) => script.shared(home, "s", "u32[4]", "store(NAME, 9)"),
        None => script.global("g", "u32[4] = 9"),
    };
    let mut relay = Relay { script, is_strict: bytes.arbitrary()?, data, home };
    let legs = relay.legs(bytes)?;
    for (index, &leg) in legs.iter().enumerate() {
        let (last, next) = (index.checked_sub(1).map(|it| legs[it]), legs.get(index + 1).copied());
        let is_handed_over = relay.access(leg, last, next, bytes)?;
        if let Some(next) = next.filter(|_| !is_handed_over) {
            relay.hand_over(leg, next, bytes)?;
        }
    }
    if relay.script.has_tensor_memory {
        relay.script.step_of_warp(legs[legs.len() - 1].thread, "?(tmem_free(0, 32)|!sleep())");
    }
    if !relay.script.globals.contains("global out") {
        // An outcome has to have something in it.
        let out = relay.script.global("out", "u32");
        relay.script.step(legs[legs.len() - 1].thread, &format!("{out} = 1"));
    }
    let mutations = *bytes.choose(&[0, 0, 1, 1, 1, 1, 1, 2])?;
    let text = vary(&relay.script.text(relay.is_strict, bytes)?, bytes)?;
    Ok(mutate(&text, mutations, None, bytes)? + "\n" + if mutations == 0 { CORRECT } else { "" })
}

impl Relay {
    fn writes(&self, access: Access) -> bool {
        match access {
            Access::Load | Access::BulkRead | Access::TensorLoad => false,
            Access::Copy => self.home.is_some(),
            _ => true,
        }
    }

    fn legs(&self, bytes: &mut Unstructured) -> Result<Vec<Leg>> {
        use Access::*;
        let (script, mut legs) = (&self.script, Vec::<Leg>::new());
        for (number, &thread) in script.threads.iter().enumerate() {
            let is_home = |it: &Thread| self.home.is_none_or(|home| home.cta == it.cta);
            let mut accesses = match () {
                _ if script.has_tensor_memory => vec![TensorLoad, TensorStore, TensorCopy, Product],
                _ if !script.is_nvidia => vec![Load, Store, Atomic],
                _ if is_home(&thread) => {
                    vec![Load, Load, Store, Store, Atomic, Copy, BulkRead, BulkWrite]
                }
                _ if script.threads.get(number + 1).is_some_and(is_home) => {
                    vec![Load, Store, Atomic, RemoteStore]
                }
                _ => vec![Load, Store, Atomic],
            };
            accesses.retain(|&access| match legs.last() {
                None => access != TensorLoad,
                Some(last) if last.access == Atomic => access != Atomic,
                Some(last) => self.writes(last.access) || self.writes(access),
            });
            legs.push(Leg { number, thread, access: *bytes.choose(&accesses)? });
        }
        Ok(legs)
    }

    /// Makes an access and completes it. Returns whether that also hands the word to the next thread.
    fn access(
        &mut self,
        leg: Leg,
        last: Option<Leg>,
        next: Option<Leg>,
        bytes: &mut Unstructured,
    ) -> Result<bool> {
        let (script, thread, value) = (&mut self.script, leg.thread, leg.number + 1);
        let data = thread.reach(&self.data, self.home.unwrap_or(thread));
        let follows_write = last.is_some_and(|last| {
            matches!(last.access, Access::Store | Access::Atomic)
                && last.thread.launch == thread.launch
        });
        let proxy = sure_if(follows_write, "?(fence proxy|!fence none)");
        // The next thread may be the one to wait for an operation that signals an mbarrier.
        let next_in_cta = next.filter(|it| it.thread.distance(thread) <= Distance::Warp);
        let waiter = bytes.arbitrary::<bool>()?.then_some(next_in_cta).flatten();
        let waiter = waiter.map_or(thread, |it| it.thread);
        let text = match leg.access {
            Access::Load => {
                let out = script.global("out", "u32");
                format!("{out} = 1 + $({data}[0]|{data}[0]|{data}[0]|u32(view({data}, u8)[0]))")
            }
            Access::Store => format!(
                "$({data}[0] = |{data}[0] += |{data}[0] = |view({data}, $(u16|u64))[0] = ){value}"
            ),
            Access::Atomic => format!("atomic_$(add|xor)({data}[0], {value}, $(device|system))"),
            Access::Copy => {
                let wait = "$(?(wait_all()|!commit_group())|?(commit_group()|!sleep()); wait_group(?(0|!1)))";
                if self.home.is_some() {
                    let source = script.global("from", &format!("u32 = {value}"));
                    format!("copy_async({data}[0], {source}); {wait}")
                } else {
                    let (copy, out) =
                        (script.shared(thread, "s", "u32", ""), script.global("out", "u32"));
                    format!("copy_async({copy}, {data}[0]); {wait}; {out} = 1 + {copy}")
                }
            }
            Access::BulkWrite if self.home.is_some() => {
                let source = script.global("from", &format!("u32[4] = {value}"));
                let full = script.mbarrier(thread, 1);
                script.step(thread, &proxy);
                script.step(thread, &bulk_load(&data, &source, &full));
                // The thread's own next fence may make up for a wait that is relaxed.
                script.step(waiter, &sure_if(waiter != thread, &wait(&full, "cta")));
                return Ok(waiter != thread);
            }
            Access::BulkWrite => {
                let source = script.shared(thread, "s", "u32[4]", &format!("store(NAME, {value})"));
                let wait = sure_if(
                    next.is_some_and(|it| it.thread.launch == thread.launch),
                    "wait_group(0, bulk?(|!, read))",
                );
                format!("{proxy}; copy_bulk({data}, {source}); commit_group(bulk); {wait}")
            }
            Access::BulkRead if self.home.is_some() => format!(
                "{proxy}; copy_bulk({}, {data}); ?(commit_group(bulk)|!commit_group()); wait_group(?(0|!1), bulk$(|, read))",
                script.global("to", "u32[4]")
            ),
            Access::BulkRead => {
                let (copy, full) =
                    (script.shared(thread, "s", "u32[4]", ""), script.mbarrier(thread, 1));
                let (load, out) = (bulk_load(&copy, &data, &full), script.global("out", "u32"));
                format!("{proxy}; {load}; {}; {out} = 1 + {copy}[0]", wait(&full, "cta"))
            }
            Access::RemoteStore => {
                let taker = next.expect("it is chosen only before another leg").thread;
                let full = script.mbarrier(taker, 1);
                let remote = thread.reach(&full, taker);
                script.step(thread, &format!(
                    "?(fence proxy|fence none); arrive({remote}, cluster, expect_tx=?(4|!0)); store_async({data}[0], {value}, mbarrier={remote})"
                ));
                script.step(taker, &sure_if(false, &wait(&full, "?(cluster|cta)")));
                return Ok(true);
            }
            _ => return Ok(self.tensor_access(leg, next, waiter)),
        };
        script.step(thread, &text);
        Ok(false)
    }

    fn tensor_access(&mut self, leg: Leg, next: Option<Leg>, waiter: Thread) -> bool {
        let (script, thread) = (&mut self.script, leg.thread);
        let operation = match leg.access {
            Access::TensorCopy => format!("tmem_copy(0, {})", script.tile("u32[128][4]", 2048)),
            Access::Product => {
                let (a, b) =
                    (script.tile("f16[2][128][8]", 4096), script.tile("f16[2][8][8]", 256));
                format!("tmem_mma(0, {a}, {b})")
            }
            Access::TensorLoad => {
                let out = script.global("out", "u32");
                script.step_of_warp(thread, "let got = tmem_load(0)");
                script.step_of_warp(thread, "?(tmem_wait(loads)|!tmem_wait(stores)|!barrier warp)");
                script.step_of_warp(
                    thread,
                    &format!("if lane == 0 {{ {out} = 1 + bitcast(got, u32) }}"),
                );
                return false;
            }
            _ => {
                script.step_of_warp(thread, &format!("tmem_store(0, {})", leg.number + 2));
                script.step_of_warp(thread, "?(tmem_wait(stores)|!tmem_wait(loads)|!barrier warp)");
                return false;
            }
        };
        // A product may run behind a copy or another product with no wait (T13).
        let must_wait = next.is_none_or(|it| it.access != Access::Product);
        let done = script.mbarrier(thread, 1);
        let commit = format!("?(tmem_commit({done})|!arrive({done}))");
        script.step(thread, &sure_if(must_wait, &format!("{operation}; {commit}")));
        script.step(waiter, &sure_if(must_wait, &format!("?(wait({done}, 0)|!wait({done}, 1))")));
        script.step(waiter, "?(fence tmem acquire|fence none)");
        script.step_of_warp(waiter, "barrier warp");
        waiter != thread
    }

    fn hand_over(&mut self, from: Leg, to: Leg, bytes: &mut Unstructured) -> Result<()> {
        if !self.script.has_tensor_memory {
            return self.signal(from.thread, to.thread, bytes);
        }
        // Unless it is strict, a release and an acquire stand in for the fences (T18).
        let is_transfer = matches!(from.access, Access::TensorLoad | Access::TensorStore);
        let fence = |side| {
            sure_if(self.is_strict && is_transfer, &format!("?(fence tmem {side}|!fence none)"))
        };
        let (release, acquire) = (fence("release"), fence("acquire"));
        self.script.step(from.thread, &release);
        self.signal(from.thread, to.thread, bytes)?;
        self.script.step(to.thread, &acquire);
        self.script.step_of_warp(to.thread, "barrier warp");
        Ok(())
    }

    fn signal(&mut self, from: Thread, to: Thread, bytes: &mut Unstructured) -> Result<()> {
        let (script, distance) = (&mut self.script, from.distance(to));
        let (is_near, is_nvidia) = (script.share_memory(from, to), script.is_nvidia);
        // The fences of tensor memory need only a relaxed signal (T14).
        let has_tensor_memory = script.has_tensor_memory;
        let sure = |text: &str| sure_if(!has_tensor_memory, text);
        match bytes.int_in_range(0..=7)? {
            _ if distance == Distance::Launch => self.order_launches(from, to, bytes)?,
            0 if is_near && !has_tensor_memory => {
                let other = if self.home.is_some() { "global" } else { "shared" };
                script.step_of_all(to.launch, &match distance {
                    Distance::Lane => "?(barrier $(warp|cta)|!barrier none)".to_owned(),
                    Distance::Warp => format!("?(barrier cta|!barrier warp|!barrier cta fences={other})"),
                    _ => "$(?(barrier cluster|!barrier cta|!barrier cluster relaxed)|barrier cluster arrive ?(|!relaxed); barrier cluster wait)".to_owned(),
                });
            }
            1 if distance == Distance::Warp && is_nvidia && script.has_one_thread_to_a_warp() => {
                let id = 1 + script.threads.iter().position(|&it| it == to).unwrap_or(0);
                let named = format!("id={id} count=64 instance=any");
                script.step_of_warp(
                    from,
                    &sure(&format!("barrier cta $(arrive|) ?(|!relaxed) {named}")),
                );
                script
                    .step_of_warp(to, &sure(&format!("barrier cta ?(|!relaxed|!arrive) {named}")));
            }
            2..=4 if is_near && is_nvidia => {
                // Unless it is strict, fences of cluster scope make up for the mbarrier's (M16).
                let scope = &match distance {
                    Distance::Cta => sure_if(self.is_strict, "?(cluster|!cta)"),
                    _ => "$(cta|cluster)".to_owned(),
                };
                let barrier = script.mbarrier(to, 1);
                let place = from.reach(&barrier, to);
                script.step(from, &sure(&format!(
                    "$(arrive({place}, ?(release|!relaxed), {scope})|?(fence acq_rel {scope}|!fence none); arrive({place}, relaxed, {scope}))"
                )));
                script.step(to, &sure(&wait(&barrier, scope)));
            }
            choice => {
                let scope = match distance {
                    Distance::Lane | Distance::Warp => "$(cta|device)",
                    _ if is_near => "?($(cluster|device)|!cta)",
                    _ if is_nvidia => "?($(device|system)|!cta|!cluster)",
                    _ => "?($(device|system)|!cta)",
                };
                let (given, taken) = if is_near && choice == 5 {
                    let flag = script.shared(to, "flag", "u32", "NAME = 0");
                    (from.reach(&flag, to), flag)
                } else {
                    let flag = script.global("flag", "u32");
                    (flag.clone(), flag)
                };
                script.step(from, &sure(&RAISE.replace("FLAG", &given).replace("SCOPE", scope)));
                script.step(to, &sure(&POLL.replace("FLAG", &taken).replace("SCOPE", scope)));
            }
        }
        Ok(())
    }

    fn order_launches(&mut self, from: Thread, to: Thread, bytes: &mut Unstructured) -> Result<()> {
        let (script, earlier, later) = (&mut self.script, from.launch, to.launch);
        let same = if earlier == 0 { "0".to_owned() } else { format!("STREAM{earlier}") };
        let (stream, order) = match bytes.int_in_range(0..=2)? {
            0 if script.is_nvidia => {
                script.step(from, "$(launch_dependents()|sleep())");
                script.step(to, "?(dependency_wait()|!sleep())");
                (same, "dependent".to_owned())
            }
            1 => (later.to_string(), format!("?(after k{earlier}|!)")),
            _ => (format!("?({same}|!{later})"), String::new()),
        };
        script.globals += &format!("const STREAM{later} = {stream}\n");
        script.kernels[later].attributes = format!("stream STREAM{later} {order}");
        Ok(())
    }
}

const RAISE: &str = "$(\
    store(FLAG, 1, ?($(release|seq_cst)|!relaxed|!plain), SCOPE)|\
    atomic_$(add|xchg|or)(FLAG, 1, ?($(release|acq_rel)|!relaxed|!acquire), SCOPE)|\
    ?(fence $(seq_cst|acq_rel|release) SCOPE|!fence none|!fence acquire SCOPE); store(FLAG, 1, relaxed, SCOPE))";

const POLL: &str = "$(\
    spin until load(FLAG, ?(acquire|!relaxed|!plain), SCOPE) == 1|\
    spin until atomic_cas(FLAG, 1, 2, ?($(acquire|acq_rel)|!relaxed|!release), SCOPE) == 1|\
    spin until load(FLAG, relaxed, SCOPE) == 1; ?(fence $(seq_cst|acq_rel|acquire) SCOPE|!fence none|!fence release SCOPE))";

fn bulk_load(to: &str, from: &str, full: &str) -> String {
    format!("arrive({full}, expect_tx=?(16|!0|!32)); copy_bulk({to}, {from}, mbarrier={full})")
}

fn wait(barrier: &str, scope: &str) -> String {
    format!(
        "$(wait({barrier}, ?(0|!1), ?(acquire|!relaxed), {scope})|\
         ?(spin until |!)try_wait({barrier}, 0, {scope})|\
         wait({barrier}, 0, relaxed, {scope}); ?(fence acquire {scope}|!fence none))"
    )
}
