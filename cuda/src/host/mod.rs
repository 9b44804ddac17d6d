//! A running process of the program, as its device sees it.

mod callers;
mod code;
mod memory;
mod values;

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use warpsift_device::{Answer, Callers, Failure, Guard, Host, Runner, UnitId};
use warpsift_ir::{Program, Target};
use warpsift_models::passes::Passes;

use super::code::Unit;
use super::{Settings, wire};
use warpsift_device::python::{Interpreter, PythonHost};

pub struct Process<'a> {
    pub settings: &'a Settings,
    id: u32,
    memory: memory::Memory,
    /// The thread that is waiting for a call to return, and so takes orders.
    pub caller: Option<Arc<UnixStream>>,
    pub units: Vec<Unit>,
    /// Such as 90.
    pub capability: u32,
    pub passes: Passes,
    /// By the address of a backtrace.
    callers: HashMap<u64, Callers>,
    /// Once Python's hooks have spoken.
    pub python: Option<Interpreter>,
    launches_matched: u64,
}

impl<'a> Process<'a> {
    pub fn new(settings: &'a Settings, id: u32) -> Answer<Self> {
        Ok(Process {
            settings,
            id,
            memory: memory::Memory::new(id, settings.runner().options().jobs)?,
            caller: None,
            units: Vec::new(),
            capability: 0,
            passes: Passes::default(),
            callers: HashMap::new(),
            python: None,
            launches_matched: 0,
        })
    }

    fn order(&self, order: wire::Order, attached: &[u8]) -> Answer<u64> {
        let mut socket = self.caller.as_deref().ok_or(Failure::Ended)?;
        wire::send(socket, order)?;
        socket.write_all(attached)?;
        Ok(wire::receive::<1>(socket)?[0])
    }

    /// An order about some pages, which is needless once the process has ended.
    fn order_pages(&self, order: u64, pages: Range<u64>, operand: u64) -> Answer {
        match self.caller {
            Some(_) => {
                self.order([order, pages.start, pages.end - pages.start, operand, 0], &[]).map(drop)
            }
            None => Ok(()),
        }
    }

    pub fn start_callbacks(&self) -> Answer {
        self.order([wire::START_CALLBACKS, 0, 0, 0, 0], &[]).map(drop)
    }

    /// The address of one of the driver's functions, or 0.
    pub fn find(&self, name: &str) -> Answer<u64> {
        self.order([wire::FIND, name.len() as u64, 0, 0, 0], name.as_bytes())
    }

    /// Its working folder.
    pub fn folder(&self) -> std::path::PathBuf {
        format!("/proc/{}/cwd", self.id).into()
    }

    /// How many threads it has, and how many of them are not asleep.
    pub fn threads(&self) -> (usize, usize) {
        let folders =
            std::fs::read_dir(format!("/proc/{}/task", self.id)).into_iter().flatten().flatten();
        // Under pytest, the thread that asks is one of the process's own.
        let own = std::fs::read_link("/proc/thread-self").unwrap_or_default();
        let folders = folders.filter(|it| !own.ends_with(it.file_name()));
        let states =
            Vec::from_iter(folders.flat_map(|it| std::fs::read_to_string(it.path().join("stat"))));
        let runs =
            |stat: &&String| stat.rsplit_once(") ").is_some_and(|it| it.1.starts_with(['R', 'D']));
        (states.len(), states.iter().filter(runs).count())
    }
}

impl Host for Process<'_> {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Answer {
        self.memory.read_into(address, bytes)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Answer {
        self.memory.write(address, bytes)
    }

    fn take_touched(&mut self, memory: Range<u64>) -> Answer<Vec<Range<u64>>> {
        let touched = self.memory.resident(memory);
        touched.iter().try_for_each(|pages| self.order_pages(wire::FORGET, pages.clone(), 0))?;
        Ok(touched)
    }

    fn guard(&mut self, pages: Range<u64>, guard: Guard) -> Answer {
        let protection = match guard {
            Guard::None => libc::PROT_READ | libc::PROT_WRITE,
            Guard::Writes => libc::PROT_READ,
            Guard::All => libc::PROT_NONE,
        };
        self.order_pages(wire::PROTECT, pages, protection as u64)
    }

    fn callers(&mut self) -> Answer<Callers> {
        if let Some(python) = &mut self.python {
            return Ok(python.take_callers());
        }
        let address = self.order([wire::BACKTRACE, 0, 0, 0, 0], &[])?;
        if !self.callers.contains_key(&address) {
            self.callers.insert(address, callers::of_backtrace(&self.read_string(address)?));
        }
        Ok(self.callers[&address].clone())
    }

    fn read_code(
        &mut self,
        unit: UnitId,
        target: &Target,
        wanted: &[&str],
        more: &str,
    ) -> Answer<Program> {
        let loaded = self.python.as_ref().and_then(|python| python.program(unit));
        let mut program = loaded.map_or_else(|| self.read_unit(unit, target, wanted, more), Ok)?;
        self.python.iter().for_each(|python| python.supply_sources(&mut program));
        Ok(program)
    }

    fn is_chosen(&mut self, name: &str, symbol: &str) -> bool {
        self.settings.selection.admits([name, symbol], &mut self.launches_matched)
    }

    fn runner(&self) -> Arc<dyn Runner> {
        self.settings.runner()
    }

    /// On the program's stdout.
    fn print(&mut self, text: &str) -> Answer {
        match self.caller {
            _ if text.is_empty() => Ok(()),
            Some(_) => {
                self.order([wire::PRINT, text.len() as u64, 0, 0, 0], text.as_bytes()).map(drop)
            }
            None => Ok(io::stdout().write_all(text.as_bytes())?),
        }
    }
}

impl PythonHost for Process<'_> {
    fn interpreter(&mut self) -> &mut Interpreter {
        self.python.get_or_insert_default()
    }

    fn new_unit(&mut self) -> UnitId {
        self.units.push(Unit::default());
        self.units.len() - 1
    }
}
