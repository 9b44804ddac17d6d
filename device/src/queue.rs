//! Tasks that the program has asked for, and that have yet to run.
//!
//! They run in the order in which they came, apart from those that must wait: for a host function,
//! or for what a polling kernel has yet to be sent. Those stay queued while the others go ahead.

use std::collections::VecDeque;

use hashbrown::HashMap;
use warpsift_ir::InputError;

use crate::clock::Stamp;
use crate::jobs::short_name;
use crate::launches::{GpuFault, Patience};
use crate::task::Task;
use crate::{
    Answer, Callback, Clock, Code, Device, Failure, Handle, Host, KernelLaunch, Operation, Ordinal,
    Work,
};

/// A longer queue is run without waiting for the host to ask.
const MOST_QUEUED: usize = 1024;

struct Queued {
    task: Task,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// A kernel that spun for ever, when the queue's progress was this.
    Spins(u64),
    /// A host function that may start, and one that has.
    Ready,
    Running,
    /// A deferred operation, by its number, whose turn has come.
    Due(u64),
}

#[derive(Default)]
pub struct Queue {
    tasks: VecDeque<Queued>,
    pub faults: Vec<GpuFault>,
    /// Counts whatever may have released a kernel that spins.
    progress: u64,
    /// The progress at which those kernels were last tried together.
    tried_together: Option<u64>,
    /// The host could tell if the queue were not run now.
    is_due: bool,
    /// Some task could not run when it was last tried.
    is_held_up: bool,
    launches: u64,
    /// By stream: its last kernel's number as a task, and that kernel's `overlaps_from`.
    last_kernels: HashMap<Handle, (u64, u64)>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// The stream's next kernel starts after its last one has ended, even as a dependent launch.
    pub fn prevent_overlap(&mut self, stream: Handle) {
        self.last_kernels.remove(&stream);
    }

    /// The checked ones, which something ahead of them holds up.
    pub fn untried_kernels(&self) -> impl Iterator<Item = &KernelLaunch> {
        let untried =
            self.tasks.iter().filter(|it| it.state == State::Untried && it.task.is_checked);
        untried.filter_map(|queued| queued.task.kernel())
    }
}

impl<H: Host> Device<H> {
    /// Puts work in a stream, or in the graph that the stream is captured into.
    pub fn submit(&mut self, stream: Handle, work: Work) -> Answer {
        if self.is_capturing(stream)? {
            return self.capture(stream, crate::Step::Work(work));
        }
        let (mut clock, gpu) = (self.streams.now(stream)?, self.streams.get(stream)?.gpu);
        let stamp = self.streams.new_stamp(stream);
        self.enqueue(stamp, clock.clone(), gpu, work)?;
        clock.add(stamp);
        self.streams.mark(stream, &clock)?;
        self.advance_if_due()
    }

    pub(crate) fn enqueue(
        &mut self,
        stamp: Stamp,
        follows: Clock,
        gpu: Ordinal,
        work: Work,
    ) -> Answer {
        let overlaps_from = stamp.number;
        let mut task =
            Task { stamp, follows, overlaps_from, gpu, work, number: 0, is_checked: true };
        self.queue.is_due |= match &task.work {
            Work::Kernel(kernel) => {
                let (launch, queue) = (&kernel.launch, &mut self.queue);
                let function = launch.module.program.function(launch.kernel);
                queue.launches += 1;
                task.number = queue.launches;
                task.is_checked = self.host.is_chosen(&function.name, &function.symbol);
                let last = queue.last_kernels.entry(stamp.stream).or_default();
                if launch.dependent && last.0 != 0 && last.0 == task.follows.of(stamp.stream) {
                    task.overlaps_from = last.1;
                }
                *last = (stamp.number, task.overlaps_from);
                let words = launch.arguments.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it));
                for word in words.filter(|&word| !crate::is_on_device(word)) {
                    self.memory.expose(word)?;
                }
                // It may reach any of that through a pointer that lies in memory.
                self.memory.has_any_in_host()
            }
            Work::Transfer(transfer) => {
                // A dependent launch still overlaps the kernel before it if a free lies between.
                if let Some(last) = self.queue.last_kernels.get_mut(&stamp.stream)
                    && transfer.operation.changes_owner()
                    && last.0 == task.follows.of(stamp.stream)
                {
                    last.0 = stamp.number;
                }
                self.watch_transfer(&task)
            }
            Work::Callback(_) => true,
        };
        self.queue.tasks.push_back(Queued { task, state: State::Untried });
        Ok(())
    }

    pub(crate) fn advance_if_due(&mut self) -> Answer {
        let is_due = self.queue.is_due || self.queue.tasks.len().is_multiple_of(MOST_QUEUED);
        if is_due { self.advance() } else { Ok(()) }
    }

    /// Runs all that can run. The host learns nothing from it.
    pub fn advance(&mut self) -> Answer {
        self.queue.is_due = false;
        while !self.queue.tasks.is_empty() {
            let (progress, mut held) = (self.queue.progress, Vec::new());
            let mut rest = std::mem::take(&mut self.queue.tasks).into_iter();
            while let Some(mut queued) = rest.next() {
                if held.iter().any(|&other| queued.task.follows.covers(other)) {
                    self.queue.tasks.push_back(queued);
                    continue;
                }
                match self.try_task(&mut queued) {
                    Ok(true) => self.queue.progress += 1,
                    Ok(false) => {
                        held.push(queued.task.stamp);
                        self.queue.tasks.push_back(queued);
                    }
                    // A test suite goes on without the task that failed.
                    Err(failure) => {
                        self.queue.tasks.extend(rest);
                        return Err(as_fatal(failure));
                    }
                }
            }
            if progress == self.queue.progress && !self.try_together(Patience::Waits)? {
                break;
            }
        }
        self.queue.is_held_up = !self.queue.tasks.is_empty();
        self.watch_held_kernels();
        Ok(())
    }

    /// Returns whether it has ended.
    fn try_task(&mut self, Queued { task, state }: &mut Queued) -> Answer<bool> {
        match (&task.work, *state) {
            (Work::Transfer(transfer), _) => match transfer.operation {
                Operation::Deferred(number) => *state = State::Due(number),
                _ => return self.run_transfer(task).map(|()| true),
            },
            (Work::Callback(_), State::Untried) => *state = State::Ready,
            (Work::Callback(_), _) => {}
            (Work::Kernel(_), State::Spins(at)) if at == self.queue.progress => {}
            (Work::Kernel(_), _) => {
                *state = State::Spins(self.queue.progress);
                return self.run_kernels(&[task], Patience::Waits);
            }
        }
        Ok(false)
    }

    /// Runs the kernels that spin as one job, as they may be waiting for one another.
    fn try_together(&mut self, patience: Patience) -> Answer<bool> {
        let queue = &mut self.queue;
        let spins = |queued: &Queued| matches!(queued.state, State::Spins(_));
        let tasks =
            Vec::from_iter(queue.tasks.iter().filter(|it| spins(it)).map(|it| it.task.clone()));
        let is_new = queue.tried_together.replace(queue.progress) != Some(queue.progress);
        let is_worth_it = patience == Patience::Reports || (is_new && tasks.len() > 1);
        if !is_worth_it || tasks.is_empty() {
            return Ok(false);
        }
        let ends = self.run_kernels(&Vec::from_iter(&tasks), patience).map_err(as_fatal);
        if !matches!(ends, Ok(false)) {
            self.queue.tasks.retain(|queued| !spins(queued));
            self.queue.progress += 1;
        }
        ends
    }

    /// Whether a kernel is waiting for something that has not come.
    pub fn has_spinning_kernel(&self) -> bool {
        self.queue.is_held_up
            && self.queue.tasks.iter().any(|queued| matches!(queued.state, State::Spins(_)))
    }

    /// Tries such kernels again, if the host can have written what they wait for.
    pub fn retry_spinning_kernels(&mut self) -> Answer {
        self.queue.progress += u64::from(self.memory.has_mirrors());
        self.advance()
    }

    /// Says that nothing more will come, so that such kernels are reported.
    pub fn give_up_on_spinning_kernels(&mut self) -> Answer {
        self.retry_spinning_kernels()?;
        while self.try_together(Patience::Reports)? {
            self.advance()?;
        }
        Ok(())
    }

    /// Whether a host function is running or may start.
    pub fn has_callback(&self) -> bool {
        self.queue.is_held_up
            && self.queue.tasks.iter().any(|it| matches!(it.state, State::Ready | State::Running))
    }

    /// A host function whose turn has come. [`Self::end_callback`] must precede the next.
    pub fn next_callback(&mut self) -> Option<Callback> {
        let queued = self.queue.tasks.iter_mut().find(|queued| queued.state == State::Ready)?;
        let Work::Callback(callback) = queued.task.work else { return None };
        queued.state = State::Running;
        self.guards.host_may_know(&queued.task.follows);
        Some(callback)
    }

    pub(crate) fn running_callback(&self) -> Option<Stamp> {
        self.queue.tasks.iter().find(|it| it.state == State::Running).map(|it| it.task.stamp)
    }

    /// Lets what follows the running host function go ahead, if one is running.
    pub fn end_callback(&mut self) -> Answer {
        let Some(stamp) = self.running_callback() else { return Ok(()) };
        self.queue.tasks.retain(|queued| queued.task.stamp != stamp);
        self.guards.renew();
        self.held.end_callback();
        self.retry_spinning_kernels()
    }

    /// The number of a deferred operation whose turn has come. The caller reads memory as it is, and
    /// then gives what it did to [`Self::end_deferred`].
    pub fn next_deferred(&mut self) -> Answer<Option<u64>> {
        self.advance()?;
        let due = |it: &Queued| if let State::Due(number) = it.state { Some(number) } else { None };
        Ok(self.queue.tasks.iter().find_map(due))
    }

    pub fn end_deferred(&mut self, work: Work) -> Answer {
        let due = self.queue.tasks.iter_mut().find(|it| matches!(it.state, State::Due(_)));
        let due = due.ok_or_else(|| Code::IllegalState.because("no operation is due"))?;
        (due.task.work, due.state) = (work, State::Untried);
        self.advance()
    }

    /// Runs all that a clock covers, without the host's knowing.
    pub fn catch_up(&mut self, until: &Clock) -> Answer {
        self.advance()?;
        let is_behind = self.queue.tasks.iter().any(|queued| until.covers(queued.task.stamp));
        if is_behind { Err(Failure::Blocked) } else { Ok(()) }
    }

    /// Whether some work on the allocation at this address may outlast all that a clock covers.
    pub fn is_used_beyond(&mut self, address: u64, clock: &Clock) -> Answer<bool> {
        self.advance().map(|()| self.history.users.has_beyond(address, clock))
    }

    /// The host waits for all that a clock covers.
    pub fn wait(&mut self, until: &Clock) -> Answer {
        self.wait_despite_faults(until)?;
        let fault = self.queue.faults.iter().find(|fault| until.covers(fault.stamp));
        fault.map_or(Ok(()), |fault| Err(Failure::Faulted(fault.code)))
    }

    pub fn wait_for_stream(&mut self, stream: Handle) -> Answer {
        let until = self.streams.now(stream)?;
        self.wait(&until)
    }

    /// As [`Self::wait`], for a call that a failed GPU does not refuse.
    pub fn wait_despite_faults(&mut self, until: &Clock) -> Answer {
        self.catch_up(until)?;
        self.check_overlaps()?;
        self.streams.waited.join(until);
        self.guards.host_may_know(until);
        let (waited, queued) = (&self.streams.waited, &self.queue.tasks);
        self.history.retire(|stamp| {
            waited.covers(stamp)
                && queued.iter().all(|it| it.task.last_followed(stamp.stream) >= stamp.number)
        });
        let open =
            queued.front().map(|it| it.task.stamp.number).into_iter().chain(self.history.oldest());
        self.streams.settle(open.min().map_or(self.streams.tasks, |number| number - 1));
        self.queue.last_kernels.retain(|_, last| last.0 > self.streams.settled);
        self.memory.evict(|buffer| self.history.users.has_any(buffer));
        Ok(())
    }

    /// The failure of one of a GPU's kernels, once the host has waited for that.
    pub fn fault_of(&self, gpu: Ordinal) -> Option<Code> {
        let is_known = |stamp: Stamp| {
            stamp.number <= self.streams.settled || self.streams.waited.covers(stamp)
        };
        self.queue.faults.iter().find(|it| it.gpu == gpu && is_known(it.stamp)).map(|it| it.code)
    }

    /// Checks all that is left when the program ends. Returns the kernels that could not start.
    pub fn finish(&mut self) -> Answer<Vec<String>> {
        self.give_up_on_spinning_kernels()?;
        self.check_overlaps()?;
        let name = |it: Queued| Some(short_name(&it.task.kernel()?.launch).to_owned());
        Ok(self.queue.tasks.drain(..).filter_map(name).collect())
    }
}

/// A task runs during some other call, which cannot be the one to refuse it.
fn as_fatal(failure: Failure) -> Failure {
    match failure {
        Failure::Refused(_, reason) | Failure::OutOfBounds(reason) => {
            InputError::new(format!("queued work cannot be run: {reason}")).into()
        }
        other => other,
    }
}
