//! This process as a device's host. Its memory is the arrays that the package passes by address.

use std::ops::Range;
use std::sync::Arc;

use warpsift::ir::{Program, Target};
use warpsift_device::python::{Interpreter, PythonHost};
use warpsift_device::{Answer, Callers, Failure, Guard, Host, Runner, UnitId};

pub struct ThisProcess {
    runner: Arc<dyn Runner>,
    interpreter: Interpreter,
    units: usize,
    pub printed: String,
}

impl ThisProcess {
    pub fn new(runner: Arc<dyn Runner>) -> Self {
        let (interpreter, units, printed) = Default::default();
        ThisProcess { runner, interpreter, units, printed }
    }
}

impl Host for ThisProcess {
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Answer {
        // SAFETY: the package passes only the extents of arrays that it holds until the call ends.
        unsafe { bytes.as_mut_ptr().copy_from(address as *const u8, bytes.len()) };
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Answer {
        // SAFETY: as above, and it says which of them are read-only.
        unsafe { bytes.as_ptr().copy_to(address as *mut u8, bytes.len()) };
        Ok(())
    }

    /// Nothing is pinned, and a launch has ended when its call does.
    fn take_touched(&mut self, _: Range<u64>) -> Answer<Vec<Range<u64>>> {
        Ok(Vec::new())
    }

    fn guard(&mut self, _: Range<u64>, _: Guard) -> Answer {
        Ok(())
    }

    fn callers(&mut self) -> Answer<Callers> {
        Ok(self.interpreter.take_callers())
    }

    fn read_code(&mut self, unit: UnitId, _: &Target, _: &[&str], _: &str) -> Answer<Program> {
        let mut program = self.interpreter.program(unit).ok_or(Failure::Ended)?;
        self.interpreter.supply_sources(&mut program);
        Ok(program)
    }

    fn is_chosen(&mut self, _: &str, _: &str) -> bool {
        true
    }

    fn runner(&self) -> Arc<dyn Runner> {
        self.runner.clone()
    }

    fn print(&mut self, text: &str) -> Answer {
        self.printed += text;
        Ok(())
    }
}

impl PythonHost for ThisProcess {
    fn interpreter(&mut self) -> &mut Interpreter {
        &mut self.interpreter
    }

    fn new_unit(&mut self) -> UnitId {
        self.units += 1;
        self.units
    }
}
