//! Answers the threads of a program's processes, each on a thread of its own.
//!
//! A process's calls take turns at its runtime. One that is blocked lets the others go ahead.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::net::RecvFlags;
use warpsift_device::{Answer, Checked, Failure, locked};
use warpsift_ir::InputError;

use super::api::Runtime;
use super::{Settings, wire};

/// A blocked call looks again after the first, and then ever less often.
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];
/// A kernel that the host waits for, and that spins, is reported once no call has come for so long:
/// while all other threads sleep, and in any case.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

pub struct Server<'a> {
    settings: &'a Settings,
    /// By key.
    processes: Mutex<(u64, HashMap<u64, Arc<Shared<'a>>>)>,
}

/// What the threads of one process share.
struct Shared<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

struct State<'a> {
    runtime: Runtime<'a>,
    calls_answered: u64,
    calls_blocked: usize,
    is_over: bool,
}

impl<'a> Server<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Server { settings, processes: Mutex::default() }
    }

    /// Answers a thread's calls until it ends or its process must be stopped.
    pub fn serve(&self, socket: UnixStream) -> Result<(), InputError> {
        match self.converse(&Arc::new(socket)) {
            Err(Failure::Unsupported(error)) => {
                self.settings.runner().report(Checked::of_error(error))
            }
            _ => Ok(()),
        }
    }

    fn converse(&self, socket: &Arc<UnixStream>) -> Answer {
        let [process, known]: wire::Greeting = wire::receive(socket)?;
        let key = if known == 0 { self.add_process(process as u32)? } else { known };
        let shared = locked(&self.processes).1.get(&key).cloned().ok_or(Failure::Ended)?;
        wire::send(socket, [std::process::id().into(), key])?;
        while let Ok(request) = wire::receive(socket) {
            let value = self.answer(&shared, socket, request);
            if matches!(value, Err(Failure::Blocked | Failure::Gone)) {
                break;
            }
            let value = value.inspect_err(|_| locked(&shared.state).is_over = true)?;
            // The next read tells if it has gone.
            let [device, flags] = locked(&shared.state).runtime.local_answers(request[1]);
            let _ = wire::send(socket, [wire::RETURN, value, device, flags, 0]);
        }
        if known != 0 {
            return Ok(());
        }
        locked(&self.processes).1.remove(&key);
        let mut state = locked(&shared.state);
        let was_over = std::mem::replace(&mut state.is_over, true);
        shared.changed.notify_all();
        if was_over { Ok(()) } else { state.runtime.finish() }
    }

    fn add_process(&self, id: u32) -> Answer<u64> {
        let runtime = Runtime::new(self.settings, id)?;
        let state = State { runtime, calls_answered: 0, calls_blocked: 0, is_over: false };
        let (last, all) = &mut *locked(&self.processes);
        *last += 1;
        all.insert(*last, Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() }));
        Ok(*last)
    }

    /// [`Failure::Blocked`] if the thread ends while it waits.
    fn answer(
        &self,
        shared: &Shared<'a>,
        socket: &Arc<UnixStream>,
        request: wire::Request,
    ) -> Answer<u64> {
        let (mut state, mut blocked) = (locked(&shared.state), None::<Blocked>);
        loop {
            if state.is_over || self.settings.monitor.should_stop() {
                return Err(Failure::Ended);
            }
            state.runtime.device.host.caller = Some(socket.clone());
            let helped = blocked.as_mut().map_or(Ok(()), |it| it.help(&mut state, request[0]));
            let answer = helped.and_then(|()| state.runtime.answer(request, blocked.is_some()));
            let guarded = state.runtime.device.update_guards();
            state.runtime.device.host.caller = None;
            let is_blocked = matches!(answer, Err(Failure::Blocked));
            if state.calls_blocked > 0 && !(is_blocked && blocked.is_some()) {
                shared.changed.notify_all();
            }
            if !is_blocked {
                state.calls_answered += 1;
                return answer.and_then(|value| guarded.map(|()| value));
            }
            if has_hung_up(socket) {
                return answer;
            }
            let pause = blocked.get_or_insert_with(|| Blocked::new(&state)).next_pause();
            state.calls_blocked += 1;
            state =
                shared.changed.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
            state.calls_blocked -= 1;
        }
    }
}

/// A thread that waits for an answer sends nothing, so its socket is readable only once it is closed.
fn has_hung_up(socket: &UnixStream) -> bool {
    rustix::net::recv(socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT)
        != Err(rustix::io::Errno::AGAIN)
}

/// How long a call has waited.
struct Blocked {
    pause: Duration,
    calls_answered: u64,
    /// Since when no other thread has run, and since when none has had an answer.
    quiet_since: [Instant; 2],
}

impl Blocked {
    fn new(state: &State) -> Self {
        Blocked {
            pause: PAUSES[0],
            calls_answered: state.calls_answered,
            quiet_since: [Instant::now(); 2],
        }
    }

    fn next_pause(&mut self) -> Duration {
        let longer = PAUSES[1].min(2 * self.pause);
        std::mem::replace(&mut self.pause, longer)
    }

    /// Tries again the kernels that spin, or gives up on them if nothing can release them any more.
    fn help(&mut self, state: &mut MutexGuard<State>, function: u64) -> Answer {
        let has_news = std::mem::replace(&mut self.calls_answered, state.calls_answered)
            != state.calls_answered;
        let runtime = &mut state.runtime;
        if !runtime.device.has_spinning_kernel() {
            return Ok(());
        }
        let (threads, running) = runtime.device.host.threads();
        if has_news || runtime.device.has_callback() {
            self.quiet_since = [Instant::now(); 2];
        } else if running > 0 {
            self.quiet_since[0] = Instant::now();
        }
        let is_alone =
            threads <= 1 + usize::from(runtime.calls_back) && !runtime.device.has_callback();
        let is_late =
            self.quiet_since.iter().zip(PATIENCE).any(|(since, most)| since.elapsed() > most);
        let tried = match function != wire::NEXT_CALLBACK && (is_alone || is_late) {
            true => runtime.device.give_up_on_spinning_kernels(),
            false => runtime.device.retry_spinning_kernels(),
        };
        match tried {
            // The hang is reported and its kernel is gone, so Python can go on.
            Err(Failure::Ended) if runtime.device.host.python.is_some() => Ok(()),
            tried => tried,
        }
    }
}
