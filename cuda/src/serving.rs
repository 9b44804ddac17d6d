//! The threads that answer a program's connections.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::{self, Scope, ScopedJoinHandle};

use warpsift_ir::InputError;

use super::server::Server;

/// As much as the main thread has, which the limits on nesting are set for.
const STACK_BYTES: usize = 8 << 20;

type Served = Result<(), InputError>;

pub struct Threads<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    server: &'env Server<'env>,
    running: Vec<(Connection, ScopedJoinHandle<'scope, Served>)>,
    failures: Vec<thread::Result<Served>>,
}

/// Hangs up when it is dropped, whoever else holds the socket.
struct Connection(UnixStream);

impl Drop for Connection {
    fn drop(&mut self) {
        // It fails only if the other end has gone already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl<'scope, 'env> Threads<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, server: &'env Server<'env>) -> Self {
        Threads { scope, server, running: Vec::new(), failures: Vec::new() }
    }

    pub fn start(&mut self, socket: UnixStream) -> io::Result<()> {
        // A program may start any number of threads, one after another.
        let ended = self.running.extract_if(.., |(_, thread)| thread.is_finished());
        let results = ended.map(|(_, thread)| thread.join());
        self.failures.extend(results.filter(|it| !matches!(it, Ok(Ok(())))));
        let (connection, own) = (Connection(socket.try_clone()?), Connection(socket.try_clone()?));
        let (server, thread) = (self.server, thread::Builder::new().stack_size(STACK_BYTES));
        let thread = thread.spawn_scoped(self.scope, move || {
            let _hangs_up = own;
            server.serve(socket)
        })?;
        self.running.push((connection, thread));
        Ok(())
    }

    /// Hangs up on all, and waits until each has checked what its process left.
    pub fn finish(self) -> Served {
        let threads = Vec::from_iter(self.running.into_iter().map(|(_, thread)| thread));
        let mut results = self.failures.into_iter().chain(threads.into_iter().map(|it| it.join()));
        results.try_for_each(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}
