//! The ways in which a call of the runtime can fail.

use std::io;

use warpsift_ir::InputError;

pub type Answer<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// The call returns this code, for this reason, and the program goes on.
    Refused(Code, String),
    /// The call names memory that is not there: a finding, and an invalid value.
    OutOfBounds(String),
    /// The program cannot be simulated any further.
    Unsupported(InputError),
    /// The program is gone, or the report already says why it must stop.
    Ended,
}

macro_rules! codes {
    ($($name:ident $number:literal $text:literal,)*) => {
        /// The values of `cudaError_t` that the stand-in can return.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code { $($name = $number,)* }

        impl Code {
            pub fn of(number: u32) -> Option<Code> {
                match number { $($number => Some(Code::$name),)* _ => None }
            }

            pub fn text(self) -> &'static str {
                match self { $(Code::$name => $text,)* }
            }
        }
    };
}

codes! {
    Success 0 "no error",
    InvalidValue 1 "invalid argument",
    MemoryAllocation 2 "out of memory",
    InvalidConfiguration 9 "invalid configuration argument",
    InvalidPitchValue 12 "invalid pitch argument",
    InvalidSymbol 13 "invalid device symbol",
    InvalidMemcpyDirection 21 "invalid copy direction for memcpy",
    InvalidDeviceFunction 98 "invalid device function",
    InvalidDevice 101 "invalid device ordinal",
    InvalidResourceHandle 400 "invalid resource handle",
    NotReady 600 "device not ready",
    HostMemoryAlreadyRegistered 712 "part or all of the requested memory range is already mapped",
    HostMemoryNotRegistered 713 "pointer does not correspond to a registered memory region",
    CooperativeLaunchTooLarge 720 "too many blocks in cooperative launch",
    InvalidClusterSize 912 "a kernel launch error has occurred due to cluster misconfiguration",
}

impl Code {
    pub fn name(self) -> String {
        match self {
            Code::Success => "cudaSuccess".into(),
            error => format!("cudaError{error:?}"),
        }
    }

    pub fn because(self, reason: impl Into<String>) -> Failure {
        Failure::Refused(self, reason.into())
    }

    /// Fails with this code unless the rule is kept.
    pub fn unless(self, is_kept: bool, rule: &str) -> Answer {
        if is_kept { Ok(()) } else { Err(self.because(rule)) }
    }
}

pub fn not_modelled(what: &str) -> Failure {
    InputError::new(format!("the program uses {what}, which is not modelled")).into()
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Failure::Unsupported(error)
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Failure::Ended
    }
}
