//! Clusters that communicate. A window of them runs on all the threads, and they take turns at
//! their strong accesses to global memory, in the order of a queue.
//!
//! Between its turns a cluster makes only plain accesses, whose values no timing can change unless
//! they race. Neither the window nor the length of a turn depends on the number of threads.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use warpsift_ir::{NoteClass, Op, Progress};

use super::global::{Buffers, NO_PANIC};
use super::independent::on_threads;
use super::setup::Setup;
use super::{Cluster, Doubt, Outcome, Pause, Proved};
use crate::code::{Pc, Step};

const WINDOW: u32 = 32;
const ACCESSES_PER_TURN: u32 = 64;
/// A turn outlasts its last strong access by this many warp instructions, as another often follows.
const TAIL_STEPS: u64 = 256;
/// When clusters interleave, so many turns in a row have just one access.
const SHORT_TURNS: u32 = 2;
/// The last of them starts with this many turns, so that its polls fail and it runs their retries.
const HEAD_START: u32 = 8;
/// With less time than this between turns, handing a cluster to another thread costs more.
const STRETCH_WORTH_SHARING: Duration = Duration::from_micros(4);
const TIME_WORTH_THREADS: Duration = Duration::from_micros(300);
/// A cluster is taken to be stuck after this many turns in which memory did not change, or after
/// two in which it was idle.
const FRUITLESS_TURNS: u32 = 256;

/// A cluster's side of the turns.
#[derive(Default)]
pub struct Turn {
    /// By step. Empty when clusters are independent.
    is_needed: Vec<bool>,
    /// Strong accesses that it may still make, and the step count at which it must stop.
    left: u32,
    ends_at: Option<u64>,
    /// Turns since it last ran without one.
    in_a_row: u32,
    /// It has changed global memory with a strong access.
    pub has_written: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// This cluster has yet to begin.
    New(u32),
    /// It has been let go after a turn.
    Runnable,
    Running,
    Paused(Pause),
}

struct Slot<'a> {
    /// From its first pause to its end, while no thread has it.
    cluster: Option<Box<Cluster<'a>>>,
    state: State,
    /// The thread that last ran it, whose cache may still hold it.
    thread: Option<ThreadId>,
    /// A count of turns, from the last change of memory.
    fruitless: (u64, u32),
}

#[derive(Default)]
struct Board<'a> {
    slots: Vec<Slot<'a>>,
    /// Whose turn it is, and who come next.
    queue: VecDeque<usize>,
    runnable: VecDeque<usize>,
    /// What ended clusters have left to be used again, and the thread that has each in its cache.
    spare: Vec<(ThreadId, Box<Cluster<'a>>)>,
    window: u32,
    started: u32,
    /// Further turns for which the head of the queue stays there, unless it waits.
    head_start: u32,
    changes: u64,
    stuck: usize,
    /// The time outside turns, and the stretches that it was spent in, until threads are started.
    free: Option<(Duration, u32)>,
    in_doubt: usize,
    sleepers: usize,
    has_stopped: bool,
}

struct Table<'a, 'm> {
    setup: &'a Setup<'a>,
    memory: &'a Buffers<'m>,
    most_doubts: usize,
    board: Mutex<Board<'a>>,
    has_work: Condvar,
}

impl Turn {
    pub fn new(setup: &Setup) -> Self {
        let code = &setup.plan.code;
        let is_needed = |(pc, step): (Pc, &Step)| {
            let Step::Op(op, _) = step else { return false };
            op.access().is_some_and(|access| access.address.space.reach().global)
                && setup.is_strong(pc)
                && (!matches!(op, Op::Load { .. }) || setup.is_unfollowed(pc))
        };
        let steps = (0..).zip(&code.steps).filter(|_| setup.rerun_settings.contends_in_global);
        Turn { is_needed: steps.map(is_needed).collect(), ..Turn::default() }
    }
}

impl Cluster<'_> {
    #[inline(always)]
    pub fn pause_before(&mut self, pc: Pc) -> Option<Pause> {
        let turn = &mut self.turn;
        if !*turn.is_needed.get(pc as usize)? {
            return turn.ends_at.filter(|&end| self.steps > end).map(|_| Pause::AfterItsTurn);
        }
        let Some(left) = turn.left.checked_sub(1) else { return Some(Pause::ForItsTurn) };
        (turn.left, turn.ends_at) = (left, Some(self.steps + TAIL_STEPS));
        None
    }

    /// Runs up to its next pause, with so many strong accesses allowed.
    fn advance(&mut self, accesses: u32, memory: &Buffers) -> Proved<Pause> {
        (self.turn.left, self.turn.ends_at, self.turn.has_written) = (accesses, None, false);
        let pause = self.run(memory)?;
        if pause == Pause::Ended {
            self.end(memory)?;
        } else if !self.doubts.is_empty() {
            self.learn_all(self.cure())?;
        }
        Ok(pause)
    }
}

pub fn run<'a>(setup: &'a Setup<'a>, memory: &Buffers, most_doubts: usize) -> Outcome {
    let plan = setup.plan;
    // The first cluster runs alone, to learn whether it needs later ones beside it.
    let window = match plan.launch.cooperative {
        true => plan.clusters,
        false if setup.request.interleaves => WINDOW.min(plan.capacity),
        false => 1,
    };
    let mut board = Board { window, free: Some(Default::default()), ..Board::default() };
    board.fill_window(setup, None);
    // Two others are left to interleave.
    if setup.request.interleaves && board.queue.len() > 2 {
        board.queue.rotate_right(1);
        board.head_start = HEAD_START;
    }
    let table =
        Table { setup, memory, most_doubts, board: Mutex::new(board), has_work: Condvar::new() };
    let jobs = setup.request.jobs.min(plan.clusters as usize);
    table.work(|board| {
        let (time, stretches) = board.free.unwrap_or_default();
        jobs > 1
            && stretches > 1
            && time > TIME_WORTH_THREADS
            && time > STRETCH_WORTH_SHARING * stretches
    });
    table.lock().free = None;
    let more = if table.lock().is_over() { 0 } else { jobs - 1 };
    let work = || {
        table.work(|_| false);
        Outcome::default()
    };
    let outcome = Outcome { communicates: true, ..on_threads(more, work, work) };
    let Board { slots, spare, .. } = table.board.into_inner().expect(NO_PANIC);
    let clusters =
        slots.into_iter().filter_map(|slot| slot.cluster).chain(spare.into_iter().map(|it| it.1));
    clusters.fold(outcome, |all, it| all.join(it.into_outcome()))
}

impl<'a> Board<'a> {
    fn is_over(&self) -> bool {
        self.has_stopped || self.queue.is_empty()
    }

    /// Starts clusters in rising order, the first of them in a slot that has become free.
    fn fill_window(&mut self, setup: &'a Setup<'a>, mut free: Option<usize>) {
        while self.queue.len() < self.window as usize && self.started < setup.plan.clusters {
            let slot = Slot {
                cluster: None,
                state: State::New(self.started),
                thread: None,
                fruitless: (0, 0),
            };
            let index = free.take().unwrap_or(self.slots.len());
            self.slots.splice(index..self.slots.len().min(index + 1), [slot]);
            self.queue.push_back(index);
            self.runnable.push_back(index);
            self.started += 1;
        }
    }

    fn note_change(&mut self) {
        (self.changes, self.stuck) = (self.changes + 1, 0);
    }

    /// Sends the head of the queue to its back, after a turn that ended in this way.
    fn end_turn(&mut self, setup: &'a Setup<'a>, pause: Pause, has_written: bool) {
        let index = self.queue.pop_front().expect("someone has had the turn");
        let stays = self.head_start > 0 && matches!(pause, Pause::ForItsTurn | Pause::AfterItsTurn);
        self.head_start = if stays { self.head_start - 1 } else { 0 };
        if has_written || pause == Pause::Ended {
            self.note_change();
        }
        if pause == Pause::Ended {
            if setup.accepts(NoteClass::CoResidency) {
                self.window = self.window.max(WINDOW.min(setup.plan.capacity));
            }
            return self.fill_window(setup, Some(index));
        }
        let slot = &mut self.slots[index];
        if pause == Pause::AfterItsTurn {
            slot.state = State::Runnable;
            self.runnable.push_back(index);
        }
        if stays {
            return self.queue.push_front(index);
        }
        self.queue.push_back(index);
        let is_idle = pause == Pause::Waiting { is_idle: true };
        let before = if slot.fruitless.0 == self.changes { slot.fruitless.1 } else { 0 };
        slot.fruitless =
            (self.changes, before.saturating_add(if is_idle { FRUITLESS_TURNS / 2 } else { 1 }));
        self.stuck += usize::from(before < FRUITLESS_TURNS && slot.fruitless.1 >= FRUITLESS_TURNS);
        if self.stuck == self.queue.len() {
            self.widen(setup, index, is_idle);
        }
    }

    /// Starts more clusters when no resident one can go on. That is not promised to work (F3).
    fn widen(&mut self, setup: &'a Setup<'a>, last: usize, is_idle: bool) {
        let (plan, cluster) =
            (setup.plan, self.slots[last].cluster.as_mut().expect("it is at rest"));
        if !is_idle || self.window >= plan.capacity || self.started == plan.clusters {
            self.has_stopped = true;
            return cluster.halt(Doubt::Barrier);
        }
        if plan.target.progress == Progress::Started {
            let waiter = cluster.waiter();
            cluster.note(NoteClass::CoResidency, [waiter, None]);
        }
        self.window = plan.capacity.min(2 * self.window);
        self.note_change();
        self.fill_window(setup, None);
    }

    /// The head of the queue if it is ready for its turn, or else a cluster that can run without one.
    fn next_task(&mut self, thread: ThreadId) -> Option<usize> {
        if let State::Paused(_) = self.slots[self.queue[0]].state {
            return Some(self.queue[0]);
        }
        let is_own = |&index: &usize| self.slots[index].thread == Some(thread);
        let own = self.runnable.iter().rev().take(WINDOW as usize).position(is_own);
        let place = own.map_or(0, |own| self.runnable.len() - 1 - own);
        self.runnable.remove(place)
    }
}

impl<'a> Table<'a, '_> {
    fn lock(&self) -> MutexGuard<'_, Board<'a>> {
        self.board.lock().expect(NO_PANIC)
    }

    fn work(&self, wants_help: impl Fn(&Board) -> bool) {
        let _guard = WakeOnExit(self);
        let (mut board, thread) = (self.lock(), std::thread::current().id());
        while !board.is_over() && !wants_help(&board) {
            match board.next_task(thread) {
                Some(index) => board = self.perform(board, index, thread),
                None => {
                    board.sleepers += 1;
                    board = self.has_work.wait(board).expect(NO_PANIC);
                    board.sleepers -= 1;
                }
            }
        }
    }

    fn perform<'t>(
        &'t self,
        mut board: MutexGuard<'t, Board<'a>>,
        index: usize,
        thread: ThreadId,
    ) -> MutexGuard<'t, Board<'a>> {
        let state = std::mem::replace(&mut board.slots[index].state, State::Running);
        let cluster = match state {
            State::Paused(Pause::Ended) => {
                board.end_turn(self.setup, Pause::Ended, false);
                return board;
            }
            State::New(_) => {
                let own = board.spare.iter().rposition(|(last, _)| *last == thread);
                own.or(board.spare.len().checked_sub(1)).map(|place| board.spare.remove(place).1)
            }
            _ => board.slots[index].cluster.take(),
        };
        if board.sleepers > 0 && !board.runnable.is_empty() {
            self.has_work.notify_one();
        }
        let is_timed = board.free.is_some() && self.setup.request.jobs > 1;
        drop(board);
        let mut cluster = cluster.unwrap_or_else(|| Box::new(Cluster::new(self.setup)));
        let is_turn = matches!(state, State::Paused(_));
        if let State::New(number) = state {
            cluster.assign(number);
            cluster.begin();
        }
        let (start, suspects) =
            ((is_timed && !is_turn).then(Instant::now), cluster.outcome.suspects.len());
        cluster.turn.in_a_row = if is_turn { cluster.turn.in_a_row.saturating_add(1) } else { 0 };
        let is_short = self.setup.request.interleaves && cluster.turn.in_a_row <= SHORT_TURNS;
        let pause = cluster.advance(
            if is_turn && !is_short { ACCESSES_PER_TURN } else { is_turn.into() },
            self.memory,
        );
        let pause = pause.map_err(|stop| cluster.stop(stop, self.memory));
        let mut board = self.lock();
        board.in_doubt += usize::from(cluster.outcome.suspects.len() > suspects);
        cluster.outcome.is_cut_short |= board.in_doubt >= self.most_doubts;
        board.has_stopped |= pause.is_err() || cluster.outcome.is_cut_short;
        if let Some(((time, stretches), start)) = board.free.as_mut().zip(start) {
            (*time, *stretches) = (*time + start.elapsed(), *stretches + 1);
        }
        let (has_written, pause) = (cluster.turn.has_written, pause.unwrap_or(Pause::Ended));
        let slot = &mut board.slots[index];
        slot.state = State::Paused(pause);
        if !is_turn {
            slot.thread = Some(thread);
        }
        match pause {
            Pause::Ended => board.spare.push((thread, cluster)),
            _ => slot.cluster = Some(cluster),
        }
        if is_turn && !board.has_stopped {
            board.end_turn(self.setup, pause, has_written);
        }
        board
    }
}

/// A thread that leaves, even by a panic, must not leave the others asleep.
struct WakeOnExit<'t, 'a, 'm>(&'t Table<'a, 'm>);

impl Drop for WakeOnExit<'_, '_, '_> {
    fn drop(&mut self) {
        if let Ok(mut board) = self.0.board.lock() {
            board.has_stopped |= std::thread::panicking();
        }
        self.0.has_work.notify_all();
    }
}
